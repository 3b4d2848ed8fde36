"""Opening kafka-python's clients with metercast's settings, and turning their errors into metercast's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient

from metercast.stream.errors import InputError
from metercast.stream.transport.interface import TransportError
from metercast.stream.transport.settings import KafkaSettings, milliseconds

CLOSE_S = 2  # the most that closing a consumer or a producer waits for the broker

# `kafka.options` may not set these: they come from other settings, or the guarantee depends on them.
_RESERVED = {
    *("bootstrap_servers", "security_protocol", "sasl_plain_username", "sasl_plain_password", "ssl_password"),
    *("group_id", "group_instance_id", "enable_auto_commit", "auto_offset_reset", "isolation_level"),
    *("session_timeout_ms", "max_poll_interval_ms", "max_poll_records", "partition_assignment_strategy"),
    *("acks", "enable_idempotence", "transactional_id", "transaction_timeout_ms"),
}
_TUNING = {
    "client_id": "metercast",
    "retry_backoff_ms": 20,
    "reconnect_backoff_max_ms": 1000,
    "metrics_enabled": False,
    "allow_auto_create_topics": False,
    "fetch_max_wait_ms": 100,
    "heartbeat_interval_ms": 1000,
    "linger_ms": 1000,  # this delays nothing, since every portion of sends ends in a flush
    "batch_size": 256 * 1024,
    "max_request_size": 1_048_000,
    "compression_type": "lz4",
}
_DEFAULTS = KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG


class Connection:
    """The configuration that all consumers and producers of one client share."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.settings = settings
        self._config = _config(settings)

    def open(self, kind: Any, **options: object) -> Any:
        """Make a consumer, a producer or an admin client, with these options on top of the shared ones it knows."""
        known = {name: value for name, value in self._config.items() if name in kind.DEFAULT_CONFIG}
        with self.translated("connecting"):
            return kind(**known | options)

    @contextmanager
    def translated(self, doing: str) -> Iterator[None]:
        """Turn the library's errors into a TransportError that says what was being done, and holds no secret."""
        try:
            yield
        except errors.KafkaError as error:
            raise TransportError(self.settings.failed(doing, error)) from None


def _config(settings: KafkaSettings) -> dict[str, object]:
    passwords = settings.passwords
    return {
        **_TUNING,
        "bootstrap_servers": [server.strip() for server in settings.bootstrap_servers.split(",")],
        "bootstrap_timeout_ms": milliseconds(settings.timeout),
        "max_block_ms": int(settings.patience_s * 1000),
        "kafka_client": _network_client,
        "enable_auto_commit": False,
        "isolation_level": "read_committed",
        "security_protocol": settings.protocol,
        "ssl_cafile": settings.ssl_ca_file,
        "ssl_certfile": settings.ssl_cert_file,
        "ssl_keyfile": settings.ssl_key_file,
        "ssl_password": passwords.ssl_key or "",  # with None, OpenSSL would prompt at the terminal
        "sasl_mechanism": settings.sasl_mechanism if settings.protocol.startswith("SASL") else None,
        "sasl_plain_username": settings.sasl_username,
        "sasl_plain_password": passwords.sasl,
        **{name: _parse_option(name, text) for name, text in settings.client_options(_RESERVED).items()},
    }


def _network_client(**config: object) -> Any:
    """The library drops `allow_auto_create_topics`, and would have a deleted topic made again with one partition."""
    client = KafkaNetClient(**config)
    client.cluster.config["allow_auto_create_topics"] = config.get("allow_auto_create_topics", False)
    return client


def _parse_option(name: str, text: str) -> object:
    """Give the text of one of `kafka.options` the type of that option's default, or the type that it looks like."""
    if name not in _DEFAULTS:
        raise InputError(f"kafka.options: kafka-python has no setting {name!r}")
    default = _DEFAULTS[name]
    kind: type
    if isinstance(default, int | float | str):
        kind = type(default)
    elif text.isdigit():
        kind = int
    else:
        kind = str
    try:
        return msgspec.convert(text, kind, strict=False)
    except msgspec.ValidationError:
        raise InputError(f"kafka.options: {name} must be of type {kind.__name__}") from None
