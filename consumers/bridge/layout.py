"""A decoded message of any shape as readings, by the paths in the settings."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

import msgspec

from metercast.consumers.bridge.settings import MessageSettings
from metercast.consumers.files.tables.stamps import respelt, ticks_per_second
from metercast.consumers.messages.channels import channel_of, net_of
from metercast.consumers.messages.limits import MAX_READINGS
from metercast.consumers.messages.schema import ABSENT, Reading, Unusable, seconds_of, stamp_of
from metercast.consumers.messages.units import UNITS, agreed_unit, unit_in
from metercast.consumers.settings import FileSettings
from metercast.stream.errors import InputError
from metercast.stream.readings import CHANNELS, KINDS
from metercast.stream.site import Meter

_ABSENT: Any = object()
_FIELDS = dict(zip(("energy", "register", "power"), KINDS, strict=True))


class Layout:
    def __init__(self, paths: MessageSettings, settings: FileSettings, meters: Mapping[str, Meter]) -> None:
        self._paths = paths
        self._settings = settings
        self._meters = meters
        self._units = {path: settings.unit or unit_in(_name(path)) for path in paths.value + paths.export}
        if not paths.unit and (unknown := [path for path, unit in self._units.items() if not unit]):
            raise InputError(f"message.value: the name {unknown[0]!r} gives no clear unit; pass --unit")
        if not paths.value and (paths.export or paths.unit or settings.unit or settings.cumulative):
            others = "--unit, --cumulative, message.unit or message.export"
            raise InputError(f"message.value must name the field that {others} go with")
        if paths.quality and not (paths.good or paths.invalid):
            raise InputError("message.quality needs message.good or message.invalid, to say what its values mean")

    def readings(self, message: object, key: bytes | None, topic: str) -> list[Reading]:
        outside = {"@key": key and key.decode(errors="replace"), "@topic": topic.split("/"), "@received": time.time()}
        items = _at(self._paths.readings, message) if self._paths.readings else message
        items = items if isinstance(items, list) or self._paths.readings else [items]
        if not isinstance(items, list) or not 0 < len(items) <= MAX_READINGS:
            raise Unusable("invalid_field", f"the message has no list of 1 to {MAX_READINGS:,} readings")
        try:
            readings = [reading for item in items for reading in self._of(_Fields(outside, item, message))]
        except (ValueError, TypeError, OverflowError, OSError) as error:
            raise Unusable("invalid_field", str(error)) from None
        if not readings:
            raise Unusable("invalid_field", "the message has no channel of import or export")
        if len(items) > 1 and any(_at(self._paths.timestamp, item) is _ABSENT for item in items):
            keys = {
                (each.meter_id, each.timestamp, each.channel, each.kwh == ABSENT, each.kw == ABSENT)
                for each in readings
            }
            if len(keys) < len(readings):
                problem = f"the items have no `{self._paths.timestamp}` of their own, so each would replace the last"
                raise Unusable("invalid_field", f"{problem}; check message.timestamp")
        return readings

    def _of(self, fields: "_Fields") -> Iterator[Reading]:
        paths = self._paths
        settings = self._settings
        channel = self._configured("channel", fields)
        if paths.export_channels or paths.import_channels:
            label = _word(fields.required(paths.channel))
            if not (found := channel_of(label, paths.import_channels, paths.export_channels)):
                return
            channel = CHANNELS[found[0]]
        meter_id = fields.required(paths.meter_id)
        stated_s = self._configured("interval_s", fields)
        quality = _word(fields.required(paths.quality)) if paths.quality else ""
        is_estimate = fields.optional("estimated") or (bool(paths.good) and quality not in map(_word, paths.good))
        multiplier = (
            _number(_constant(paths.multiplier) or fields.required(paths.multiplier)) if paths.multiplier else 1
        )
        field, totals = self._totals(fields, str(meter_id), channel, quality in map(_word, paths.invalid))

        interval_s = settings.interval_s if stated_s is None else _number(stated_s)
        seconds = self._seconds(fields.required(paths.timestamp))
        if settings.stamp == "end" and field != "register_kwh":
            if not interval_s:
                raise ValueError("a stamp that ends its interval needs the interval's length; pass --interval")
            seconds -= interval_s
        shared = {
            "meter_id": meter_id,
            "timestamp": stamp_of(seconds),
            "interval_s": interval_s or None,
            "temperature_c": fields.optional(paths.temperature_c),
            "humidity_pct": fields.optional(paths.humidity_pct),
            "estimated": is_estimate or None,
        }
        for name, total in totals.items():
            value = float(f"{total * multiplier:.15g}") if math.isfinite(total * multiplier) else None
            yield msgspec.convert(shared | {field: value, "channel": name and _word(name)}, Reading, strict=False)

    def _configured(self, key: str, fields: "_Fields") -> Any:
        """A path that was set must be there, or a slip in it would pass unseen."""
        return (fields.required if key in self._paths.model_fields_set else fields.optional)(getattr(self._paths, key))

    def _totals(self, fields: "_Fields", meter_id: str, channel: Any, is_invalid: bool) -> tuple[str, dict[Any, float]]:
        """The reading's field, and its value by channel. Values are the item's own: the message's may be their sum."""
        paths = self._paths
        own = _Fields(fields.scopes[1])

        def number(path: str) -> float:
            return math.nan if is_invalid else _number(own.required(path))

        if not paths.value:
            if not (present := [name for name in KINDS if _at(name, *own.scopes) is not _ABSENT]):
                raise ValueError("the message has none of `kwh`, `register_kwh` and `kw`; set message.value")
            field = min(present, key=lambda name: own.optional(name) is None)
            return field, {channel: number(field)}
        units = {path: self._unit(path, fields) for path in self._units}
        field = self._field(meter_id, set(units.values()))
        imports, exports = (
            [number(path) * UNITS[units[path]] for path in some] for some in (paths.value, paths.export)
        )
        if not paths.export:
            return field, {channel: sum(imports)}
        if field == "register_kwh":
            return field, {"import": sum(imports), "export": sum(exports)}
        exported = sum(abs(value) for value in exports if not math.isnan(value))
        return field, {None: float(net_of(sum(imports), exported))}  # netted here, they need no log in the engine

    def _unit(self, path: str, fields: "_Fields") -> str:
        if self._settings.unit or not self._paths.unit:
            return str(self._units[path])
        stated = fields.required(self._paths.unit)
        try:
            return agreed_unit(_name(path), str(stated or ""))
        except ValueError as error:
            raise ValueError(f"`{self._paths.unit}` {error}") from None

    def _field(self, meter_id: str, units: set[str]) -> str:
        if len(are_power := {unit.endswith("W") for unit in units}) > 1:
            raise ValueError("the values mix energy and power")
        if meter_id in self._meters and (kind := self._meters[meter_id].kind):
            return _FIELDS[kind]
        if (is_power := are_power.pop()) and self._settings.cumulative:
            raise ValueError("--cumulative needs a unit of energy, and this is one of power")
        return "kw" if is_power else "register_kwh" if self._settings.cumulative else "kwh"

    def _seconds(self, stamp: Any) -> float:
        text = stamp.isoformat() if isinstance(stamp, datetime) else str(stamp)
        text = respelt(text) if text.isdigit() else text
        if (number := _constant(text)) is None:
            with suppress(ValueError):
                text = datetime.fromisoformat(text).isoformat()
            return seconds_of(text, self._settings.stamp_zone)
        return number / float(ticks_per_second(number))


class _Fields:
    """What paths are looked up in, in order."""

    def __init__(self, *scopes: object) -> None:
        self.scopes = scopes

    def optional(self, path: str) -> Any:
        return None if (found := _at(path, *self.scopes)) is _ABSENT else found

    def required(self, path: str) -> Any:
        if (found := _at(path, *self.scopes)) is _ABSENT:
            raise ValueError(f"the message has no `{path}`")
        return found


@cache
def _splits(path: str) -> list[tuple[str, str]]:
    return [(path[:place], path[place + 1 :]) for place, sign in enumerate(path) if sign == "."]


def _name(path: str) -> str:
    return path.rpartition(".")[2]


def _at(path: str, *scopes: Any) -> Any:
    """In the first scope that has it. A name may itself hold dots, as an OBIS code does."""
    for scope in scopes:
        if isinstance(scope, dict) and path in scope:
            return scope[path]
        head, _, rest = path.partition(".")
        found = _ABSENT
        if isinstance(scope, list) and head.lstrip("-").isdigit() and -len(scope) <= int(head) < len(scope):
            found = _at(rest, scope[int(head)]) if rest else scope[int(head)]
        elif isinstance(scope, dict) and rest:
            found = next((_at(tail, scope[name]) for name, tail in _splits(path) if name in scope), _ABSENT)
        if found is not _ABSENT:
            return found
    return scopes[-1] if path == "." else _ABSENT


def _constant(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None


def _number(value: Any) -> float:
    if isinstance(value, bool):
        raise ValueError("a value is true or false, not a number")
    return math.nan if value is None or value == "" else float(value)


def _word(value: object) -> str:
    return str(value).lower()
