"""The clients that `kafka.client` can name."""

from collections.abc import Callable

from stream.transport.interface import Client
from stream.transport.kafka_python import KafkaPythonClient
from stream.transport.settings import KafkaSettings

_CLIENTS: dict[str, Callable[[KafkaSettings], Client]] = {"kafka-python": KafkaPythonClient}


def connect(settings: KafkaSettings) -> Client:
    return _CLIENTS[settings.client](settings)
