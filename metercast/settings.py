"""All settings, from a YAML file, then `METERCAST_*` variables, then `--set`, then flags. Later ones win."""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, Field, FilePath, SecretStr, ValidationError
from pydantic.fields import FieldInfo

from metercast.consumers.bridge.settings import BridgeSettings, MessageSettings, MqttSettings
from metercast.consumers.settings import FileSettings, LimitSettings
from metercast.models.settings import ModelSettings
from metercast.stream.errors import InputError
from metercast.stream.settings import Duration, EngineSettings, Section
from metercast.stream.transport.settings import KafkaSettings, TopicSettings

PREFIX = "METERCAST_"


class MetricsSettings(Section):
    host: str = Field(
        "127.0.0.1", description="Address that the status page, `/metrics`, `/healthz` and `/readyz` are served on"
    )
    port: int = Field(9108, ge=0, le=65535, description="Their port; 0 takes any free one")
    token: SecretStr | None = Field(None, description="For the status page's meter view; from the environment")
    token_file: FilePath | None = Field(None, description="Or a file that holds it")


class TotalsSettings(Section):
    deadline: Duration = Field(
        timedelta(minutes=5), description="After an hour starts, to close its totals at the latest"
    )
    metrics_port: int | None = Field(
        None, ge=0, le=65535, description="For its own `/metrics`, `/healthz` and `/readyz`"
    )


class LogSettings(Section):
    format: Literal["text", "json"] = Field("text", description="`text`, or `json` for an object on each line")
    level: Literal["info", "warning", "error"] = Field("info", description="`info`, `warning` or `error`")


class Settings(EngineSettings, FileSettings, ModelSettings):
    meters_table: FilePath | None = Field(None, description="A table of meters' feeders, zones, multipliers and so on")
    weather_file: FilePath | None = Field(None, description="A table of weather by station")
    delivery_period: Duration = Field(timedelta(hours=1), description="How often the feed delivers; alerts follow it")
    totals: TotalsSettings = TotalsSettings()
    log: LogSettings = LogSettings()
    bridge: BridgeSettings = BridgeSettings()
    mqtt: MqttSettings = MqttSettings()
    message: MessageSettings = MessageSettings()
    kafka: KafkaSettings = KafkaSettings()
    topics: TopicSettings = TopicSettings()
    limits: LimitSettings = LimitSettings()
    metrics: MetricsSettings = MetricsSettings()


def _fields(section: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from _fields(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field


FIELDS = dict(_fields(Settings))  # by dotted key
SECRETS = {key for key in FIELDS if key.endswith(("password", "token"))}
TABLES = {key for key, field in FIELDS.items() if field.default == {}}  # whose own keys are free

Assignment = tuple[str, str, object]  # where it was made, the dotted key, the value


def load_settings(
    config: Path | None, environment: Mapping[str, str], assignments: Sequence[str], flags: Mapping[str, object]
) -> Settings:
    given = [
        *(_from_file(config) if config else ()),
        *_from_environment(environment),
        *map(_from_argument, assignments),
        *((f"--{key.replace('_', '-')}", key, value) for key, value in flags.items()),
    ]
    tree: dict[str, Any] = {}
    for origin, key, value in given:
        table = next((known for known in TABLES if key.startswith(f"{known}.")), None)
        if key not in FIELDS and not table:
            raise InputError(f"{origin}: there is no setting {key!r}{_suggestion(key)}")
        if origin == "--set" and key in SECRETS:
            variable = PREFIX + key.replace(".", "_").upper()
            raise InputError(f"--set: other users can read a command line; put {key} in {variable}, or set {key}_file")
        section, _, name = (table or key).rpartition(".")
        values = tree.setdefault(section, {}) if section else tree
        if table:
            values[name] = (values.get(name) or {}) | {key.removeprefix(f"{table}."): value}
        else:
            values[name] = None if value in ("", "~", "null") else value
    try:
        settings = Settings.model_validate(tree)
    except ValidationError as error:
        raise _explained(error, given) from None
    names = [name for name in settings.topics.model_dump().values() if isinstance(name, str)]
    if len({*names, settings.kafka.state_topic}) <= len(names):
        raise InputError("topics: their names, and the state topic's, must all differ")
    return settings


def _explained(error: ValidationError, given: Sequence[Assignment]) -> InputError:
    problem = error.errors()[0]
    path = ".".join(map(str, problem["loc"]))
    reason = problem["msg"].removeprefix("Value error, ")
    if not (blamed := [item for item in given if f"{path}.".startswith(item[1] + ".")]):  # several settings disagree
        return InputError(f"{path}: {reason}")
    origin, key, value = blamed[-1]
    if problem["type"] == "string_pattern_mismatch":
        reason = "write host:port" if key.endswith("servers") else "use letters, digits, '.', '_' and '-'"
    is_secret = key in SECRETS or key.startswith("kafka.options") or "@" in str(value)
    return InputError(
        f"{origin}: {key} cannot be {'that' if is_secret else repr(value)}: {reason[0].lower()}{reason[1:]}"
    )


def _suggestion(key: str) -> str:
    same_name = [known for known in FIELDS if known.endswith(f".{key}") or known.startswith(f"{key}.")]
    close = same_name or get_close_matches(key, FIELDS, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _parse(text: str | bytes, origin: str) -> object:
    # Without YAML's own guesses at types, which would make Norway's code NO a boolean.
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:  # whose text quotes the line, and that may hold a password
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(r"'[^']{2,}'", "…", error.problem or "")
        raise InputError(f"{origin}: not valid YAML in line {line}: {problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{origin}: not valid YAML: {' '.join(str(error).split())}") from None


def _from_file(path: Path) -> Iterator[Assignment]:
    tree = _parse(path.read_bytes(), str(path)) or {}
    if not isinstance(tree, dict):
        raise InputError(f"{path}: expected lines such as `horizon: 1`")
    for key, value in tree.items():
        is_empty_section = value == "" and any(known.startswith(f"{key}.") for known in FIELDS)
        nested = {f"{key}.{name}": inner for name, inner in value.items()} if isinstance(value, dict) else {key: value}
        yield from (
            (str(path), name.replace("-", "_"), inner) for name, inner in nested.items() if not is_empty_section
        )


def _from_environment(environment: Mapping[str, str]) -> Iterator[Assignment]:
    keys = {key.replace(".", "_"): key for key in FIELDS}
    for variable, text in environment.items():
        name = variable.removeprefix(PREFIX).lower().replace("__", "_")
        # Only a near miss is an error: Kubernetes sets METERCAST_PORT and the like for a service of that name.
        if variable.startswith(PREFIX) and get_close_matches(name, keys, cutoff=0.8):
            key = keys.get(name, name)
            yield variable, key, text if key in SECRETS else _value(text, variable)


def _from_argument(assignment: str) -> Assignment:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError("--set: write key=value")
    return "--set", key.strip().replace("-", "_"), _value(text, "--set")


def _value(text: str, origin: str) -> object:
    return _parse(text, origin) if text[:1] + text[-1:] in ("[]", "{}") else text
