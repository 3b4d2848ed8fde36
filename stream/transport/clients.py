"""Connecting with the client that `kafka.client` names, and what is done alike on both clients."""

import time
from collections.abc import Mapping

from metercast.stream.errors import InputError
from metercast.stream.transport.interface import Client, Topic, TransportError
from metercast.stream.transport.settings import KafkaSettings

CREATION_S = 30  # the most that a broker may take to list a topic that it has created


def connect(settings: KafkaSettings) -> Client:
    """Return a client that has reached the broker. Only the chosen client's library is imported."""
    if settings.client == "kafka-python":
        from metercast.stream.transport.kafka_python.client import KafkaPythonClient

        return KafkaPythonClient(settings)
    try:
        from metercast.stream.transport.confluent.client import ConfluentClient
    except ImportError:
        raise InputError("kafka.client: confluent needs its extra: pip install 'metercast[confluent]'") from None
    return ConfluentClient(settings)


def ensure_topic(client: Client, topic: str, partitions: int, config: Mapping[str, str] | None = None) -> int:
    """Create the topic if it is missing, and return its number of partitions."""
    if count := client.partition_count(topic):
        return count
    client.create_topic(topic, partitions, config or {})
    return listed(client, topic).partitions


def listed(client: Client, topic: str) -> Topic:
    """Describe a topic that exists. Each broker hears of a new one in its own time, so this may have to wait."""
    deadline = time.monotonic() + CREATION_S
    while not (found := client.describe([topic])):
        if time.monotonic() > deadline:
            raise TransportError(f"the broker does not list the topic {topic}")
        time.sleep(0.05)
    return found[topic]
