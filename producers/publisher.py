"""The worker's one way out: forecasts, rejected and forwarded messages, state and offsets in one transaction."""

import base64
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from metercast.producers.keyed import keyed_messages
from metercast.producers.records import issued
from metercast.stream.engine import Step
from metercast.stream.errors import InputError
from metercast.stream.state.journal import Entry
from metercast.stream.transport.clients import ensure_topic
from metercast.stream.transport.interface import Client, Commit, Messages, Outgoing
from metercast.stream.transport.partitioning import Partitioner
from metercast.stream.transport.settings import KafkaSettings, TopicSettings

KEPT_BYTES = 64 * 1024  # of a rejected key or value; escaped, they must still fit one message
KEPT_DETAIL_CHARACTERS = 1000
STATE_TOPIC_CONFIG = {
    "cleanup.policy": "compact",
    "segment.bytes": str(32 << 20),  # Segments are small, since the active one is never compacted.
    "max.compaction.lag.ms": str(86_400_000),  # Within a day, an erased meter leaves a quiet topic's disks too.
}


class Rejection(NamedTuple):
    """A message that could not be used, with where it came from and why."""

    partition: int
    offset: int
    key: bytes | None
    value: bytes | None
    reason: str
    detail: str

    @classmethod
    def of(cls, partition: int, messages: Messages, index: int, reason: str, detail: str) -> "Rejection":
        """Reject one of a partition's messages, by its index among them."""
        return cls(partition, messages.offsets[index], messages.keys[index], messages.values[index], reason, detail)

    def encode(self, topic: str) -> bytes:
        """Return the JSON for the rejected topic. `topic` is the one that the message came from."""
        origin = {"topic": topic, "partition": self.partition, "offset": self.offset}
        content = _bytes_field("key", self.key) | _bytes_field("value", self.value)
        return msgspec.json.encode(
            {"reason": self.reason, "detail": self.detail[:KEPT_DETAIL_CHARACTERS], **origin, **content}
        )


def rejected_messages(rejections: Sequence[Rejection], source: str, topic: str, partitions: int) -> Outgoing:
    """Address rejections from the topic `source` to the rejected topic, which has so many partitions."""
    keys = [(rejection.key or b"")[:KEPT_BYTES] for rejection in rejections]  # A compacted topic refuses a null key.
    values = [rejection.encode(source) for rejection in rejections]
    return Outgoing(topic, [rejection.partition % partitions for rejection in rejections], keys, values)


def state_messages(topic: str, partition: int, entries: Sequence[Entry]) -> Outgoing:
    return Outgoing(topic, [partition] * len(entries), [key for key, _ in entries], [value for _, value in entries])


def ensure_state_topic(client: Client, kafka: KafkaSettings, readings: str, partitions: int) -> None:
    """Create the state topic if it is missing. It must have as many partitions as the readings topic."""
    stored = ensure_topic(client, kafka.state_topic, partitions, STATE_TOPIC_CONFIG)
    if stored != partitions:
        raise InputError(
            f"{readings} has {partitions} partitions but {kafka.state_topic} has {stored}, so meters have moved away "
            "from their state; run `metercast state export`, then `state import` under a new kafka.group_id"
        )


class Publisher:
    def __init__(
        self, client: Client, kafka: KafkaSettings, topics: TopicSettings, partitions: int, daily: bool
    ) -> None:
        """Create the topics that are missing. `partitions` is the count of the readings topic."""
        self._client = client
        self._topics = topics
        self._state_topic = kafka.state_topic
        outputs = [topics.forecasts, topics.daily] if daily else [topics.forecasts]
        self._partitioners = {topic: Partitioner(ensure_topic(client, topic, topics.partitions)) for topic in outputs}
        self._rejected_partitions = ensure_topic(client, topics.rejected, 1)
        ensure_state_topic(client, kafka, topics.readings, partitions)
        self._transactions = client.transactions()

    def commit(
        self,
        step: Step,
        rejections: Sequence[Rejection],
        state: Mapping[int, Sequence[Entry]],
        offsets: Mapping[int, Commit],
        membership: object,
        mail: Outgoing | None = None,
    ) -> None:
        """Publish all of it and advance the group's offsets, or do nothing. `state` and `offsets` go by partition."""
        topics = self._topics
        batches = [rejected_messages(rejections, topics.readings, topics.rejected, self._rejected_partitions)]
        for topic, table in ((topics.forecasts, step.forecasts), (topics.daily, step.days)):
            if len(table):
                batches.append(keyed_messages(issued(table), topic, self._partitioners[topic]))
        batches += (state_messages(self._state_topic, partition, entries) for partition, entries in state.items())
        if mail:
            batches.append(mail)
        self._transactions.commit(batches, topics.readings, offsets, membership)

    def renew(self) -> None:
        """Replace the producer after an abort. kafka-python would carry that transaction's offsets into the next."""
        self._transactions.close()
        self._transactions = self._client.transactions()

    def close(self) -> None:
        self._transactions.close()


def _bytes_field(name: str, content: bytes | None) -> dict[str, object]:
    """Return the JSON fields for a key or value: as text if it is UTF-8, else as base64, and cut if it is long."""
    if content is None:
        return {name: None}
    kept = content[:KEPT_BYTES]
    marks = {"truncated": True} if len(content) > KEPT_BYTES else {}
    try:
        return {name: kept.decode(), **marks}
    except UnicodeDecodeError:
        return {f"{name}_base64": base64.b64encode(kept).decode(), **marks}
