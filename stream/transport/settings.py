"""Where the broker is, how to sign in to it, and what the topics are called."""

import re
import uuid
from collections.abc import Container
from datetime import timedelta
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, FilePath, SecretStr, model_validator

from metercast.stream.errors import InputError
from metercast.stream.secrets import hide, secret_of
from metercast.stream.settings import Duration, Section

SECRET_OPTION = re.compile(r"password|secret|token|jaas|key\.pem|oauthbearer\.config")
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")]


def _join_a_list(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list) else value


Servers = Annotated[str, BeforeValidator(_join_a_list)]


def milliseconds(duration: timedelta) -> int:
    return int(duration.total_seconds() * 1000)


class Passwords(NamedTuple):
    sasl: str | None
    ssl_key: str | None


class KafkaSettings(Section):
    bootstrap_servers: Servers = Field(
        "127.0.0.1:9092", pattern=r"^\S+:\d{1,5}( ?, ?\S+:\d{1,5})*$", description="`host:port`, or a list of them"
    )
    group_id: Name = Field("metercast", description="Workers with one id share the meters and their state")
    client: Literal["kafka-python", "confluent"] = Field("kafka-python", description="`kafka-python` or `confluent`")
    timeout: Duration = Field(
        timedelta(seconds=10), gt=timedelta(0), description="How long to wait for the broker to answer"
    )
    session_timeout: Duration = Field(
        timedelta(seconds=10), ge=timedelta(seconds=6), description="How long a dead worker keeps its partitions"
    )
    transaction_timeout: Duration = Field(
        timedelta(seconds=30), gt=timedelta(0), description="How long a dead worker's open transaction blocks others"
    )
    poll_timeout: Duration = Field(
        timedelta(minutes=5), ge=timedelta(seconds=6), description="How long a live but stuck worker keeps them"
    )
    retry_for: Duration = Field(timedelta(minutes=10), description="How long a worker goes on without progress")
    max_messages: int = Field(20_000, ge=1, description="Most messages in one transaction; fewer at long horizons")
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT"] | None = Field(
        None, description="Else `SASL_SSL` with a user name, `SSL` with a certificate file, or `PLAINTEXT`"
    )
    ssl_ca_file: FilePath | None = Field(None, description="PEM file of the broker's authority; else the system's")
    ssl_cert_file: FilePath | None = Field(None, description="PEM file of the client's certificate")
    ssl_key_file: FilePath | None = Field(None, description="PEM file of its key")
    ssl_key_password: SecretStr | None = Field(None, description="Of that key; from the environment")
    ssl_key_password_file: FilePath | None = Field(None, description="Or a file that holds it")
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = Field(
        "SCRAM-SHA-512", description="`PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`"
    )
    sasl_username: str | None = Field(None, description="The user name")
    sasl_password: SecretStr | None = Field(None, description="Its password; from the environment")
    sasl_password_file: FilePath | None = Field(None, description="Or a file that holds it")
    options: dict[str, SecretStr] = Field({}, description="More settings of the client, by its own names")

    @model_validator(mode="after")
    def _credentials_are_used(self) -> Self:
        if bool(self.sasl_username) != bool(self.sasl_password or self.sasl_password_file):
            raise ValueError("SASL needs sasl_username, and sasl_password or sasl_password_file")
        if self.sasl_username and not self.protocol.startswith("SASL"):
            raise ValueError(f"sasl_username has no effect under {self.protocol}")
        if (self.ssl_ca_file or self.ssl_cert_file) and not self.protocol.endswith("SSL"):
            raise ValueError(f"certificates have no effect under {self.protocol}")
        return self

    @property
    def state_topic(self) -> str:
        return f"{self.group_id}.state"

    @property
    def homes_topic(self) -> str:
        return f"{self.group_id}.homes"

    @property
    def detour_topic(self) -> str:
        return f"{self.group_id}.detour"

    @property
    def protocol(self) -> str:
        """The security protocol: the one that is set, or else the one that the credentials call for."""
        if self.security_protocol:
            return self.security_protocol
        if self.sasl_username:
            return "SASL_SSL"
        if self.ssl_ca_file or self.ssl_cert_file:
            return "SSL"
        return "PLAINTEXT"

    @property
    def patience_s(self) -> float:
        """How long a request may take that has to wait out a dead worker's transaction."""
        return (self.transaction_timeout + 2 * self.timeout).total_seconds()

    @property
    def passwords(self) -> Passwords:
        """The passwords are read anew for each connection, so that a rotated file is picked up."""
        return Passwords(
            sasl=secret_of(self.sasl_password, self.sasl_password_file),
            ssl_key=secret_of(self.ssl_key_password, self.ssl_key_password_file),
        )

    def new_transactional_id(self) -> str:
        """Return an id that is merely unique, since it is the group's generation that fences a replaced worker."""
        return f"{self.group_id}-{uuid.uuid4()}"

    def client_options(self, reserved: Container[str]) -> dict[str, str]:
        """Return `options` as plain text. None of them may have a reserved name."""
        for name in self.options:
            if name in reserved:
                raise InputError(f"kafka.options: metercast sets {name} itself, from its settings or for its guarantee")
        return {name: value.get_secret_value() for name, value in self.options.items()}

    def hidden(self, text: object) -> str:
        """Return the text with every password and every secret option blanked out."""
        secrets = [value.get_secret_value() for name, value in self.options.items() if SECRET_OPTION.search(name)]
        return hide(text, *self.passwords, *secrets)

    def failed(self, doing: str, cause: object) -> str:
        """Return the message for a request that failed."""
        return f"Kafka failed while {doing}: {self.hidden(cause)}"

    def unreachable(self, cause: object) -> str:
        """Return the message for a broker that does not answer, with advice on what to check."""
        waited = f"no Kafka broker answered at {self.bootstrap_servers} within {self.timeout.total_seconds():g} s"
        if self.protocol == "PLAINTEXT":
            advice = "start it, or set kafka.bootstrap_servers; a broker that wants TLS needs kafka.security_protocol"
            return f"{waited}; {advice}"
        message = f"{waited}; check the address, the certificates and the credentials for {self.protocol}"
        return f"{message} ({self.hidden(cause)})" if cause else message


class TopicSettings(Section):
    readings: Name = Field("metercast.readings", description="Input, best keyed by meter id")
    forecasts: Name = Field("metercast.forecasts", description="Output, keyed by meter id")
    daily: Name = Field("metercast.daily", description="Output of daily forecasts, if `daily` is on")
    weather: Name = Field("metercast.weather", description="Input, read if some meter has a weather station")
    rejected: Name = Field("metercast.rejected", description="Messages that could not be used, with the reason")
    totals: Name = Field("metercast.totals", description="Output of `metercast totals`, keyed by feeder")
    partitions: int = Field(24, ge=1, le=10_000, description="Of the topics that metercast creates")
    check_keys: bool = Field(True, description="Has no effect, since any key and any partitioner will do")
