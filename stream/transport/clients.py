"""Connecting with the client that `kafka.client` names, and what is done alike on both clients."""

import time
from collections.abc import Mapping

from metercast.stream.errors import InputError
from metercast.stream.transport.interface import MOST_MESSAGE_BYTES, Client, Refused, Topic, TransportError
from metercast.stream.transport.settings import KafkaSettings

CREATION_S = 30  # the most that a broker may take to list a topic that it has created
SIZE_LIMIT = "max.message.bytes"
SMALLEST_SIZE_LIMIT = 4096  # fits a forecast or a reading, whatever its meter's id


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


def message_room(client: Client, topic: str, limit_if_hidden: int = 1 << 20) -> int:
    """Return how many bytes of keys and values the topic takes at a time. Raise InputError if they are too few."""
    try:
        limit = int(client.topic_config(topic).get(SIZE_LIMIT, limit_if_hidden))
    except Refused:
        limit = limit_if_hidden
    if limit < SMALLEST_SIZE_LIMIT:
        raise InputError(f"{topic} has {SIZE_LIMIT}={limit}; raise it to at least {SMALLEST_SIZE_LIMIT}")
    return min(limit * 9 // 10, MOST_MESSAGE_BYTES)  # The rest is for a batch's framing.
