"""The clients that `kafka.client` can name, and what is done alike on both."""

import time
from collections.abc import Mapping

from metercast.stream.errors import InputError
from metercast.stream.transport.interface import Client, TransportError
from metercast.stream.transport.settings import KafkaSettings

CREATION_S = 30


def connect(settings: KafkaSettings) -> Client:
    if settings.client == "kafka-python":
        from metercast.stream.transport.kafka_python import KafkaPythonClient

        return KafkaPythonClient(settings)
    try:
        from metercast.stream.transport.confluent import ConfluentClient
    except ImportError:
        raise InputError("kafka.client: confluent needs its extra: pip install 'metercast[confluent]'") from None
    return ConfluentClient(settings)


def ensure_topic(client: Client, topic: str, partitions: int, config: Mapping[str, str] | None = None) -> int:
    """Create the topic if it is missing. Returns its number of partitions."""
    if count := client.partition_count(topic):
        return count
    client.create_topic(topic, partitions, config or {})
    deadline = time.monotonic() + CREATION_S
    while not (count := client.partition_count(topic)):
        if time.monotonic() > deadline:
            raise TransportError(f"the topic {topic} was created, but the broker does not list it")
        time.sleep(0.05)
    return count
