"""The worker's one way out: forecasts, rejected messages, state and input offsets in a single transaction."""

import base64
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from producers.keyed import keyed_messages
from producers.records import issued
from stream.engine import Step
from stream.errors import InputError
from stream.journal import Entry
from stream.transport.interface import Client, Message, Outgoing
from stream.transport.partitioning import Partitioner
from stream.transport.settings import KafkaSettings, TopicSettings

KEPT_BYTES = 64 * 1024  # of a rejected key or value; escaped, they must still fit one message
STATE_TOPIC_CONFIG = {
    "cleanup.policy": "compact",
    "segment.bytes": str(32 << 20),  # the active segment is never compacted
}


class Rejection(NamedTuple):
    partition: int
    message: Message
    reason: str
    detail: str


class Publisher:
    def __init__(
        self, client: Client, kafka: KafkaSettings, topics: TopicSettings, partitions: int, daily: bool
    ) -> None:
        """`partitions` is the count of the readings topic."""
        self._topics, self._state_topic = topics, kafka.state_topic
        outputs = [topics.forecasts, topics.daily][: 1 + daily]
        self._partitioners = {topic: Partitioner(client.ensure_topic(topic, topics.partitions)) for topic in outputs}
        self._rejected_partitions = client.ensure_topic(topics.rejected, 1)
        if (stored := client.ensure_topic(kafka.state_topic, partitions, STATE_TOPIC_CONFIG)) != partitions:
            raise InputError(
                f"{topics.readings} has {partitions} partitions but {kafka.state_topic} has {stored}, so meters have "
                "moved away from their state; start afresh on a new topic under a new kafka.group_id"
            )
        self._transactions = client.transactions()

    def commit(
        self,
        step: Step,
        rejections: Sequence[Rejection],
        state: Mapping[int, Sequence[Entry]],
        offsets: Mapping[int, int],
        membership: object,
    ) -> None:
        messages = list(map(self._rejected, rejections))
        for (topic, partitioner), table in zip(self._partitioners.items(), (step.forecasts, step.days), strict=False):
            messages += keyed_messages(issued(table), topic, partitioner)
        for partition, entries in state.items():
            messages += (Outgoing(self._state_topic, partition, key, value) for key, value in entries)
        self._transactions.commit(messages, self._topics.readings, offsets, membership)

    def close(self) -> None:
        self._transactions.close()

    def _rejected(self, rejection: Rejection) -> Outgoing:
        partition, message, reason, detail = rejection
        record = {
            "reason": reason,
            "detail": detail,
            "topic": self._topics.readings,
            "partition": partition,
            "offset": message.offset,
            **_bytes_field("key", message.key),
            **_bytes_field("value", message.value),
        }
        key = message.key and message.key[:KEPT_BYTES]
        return Outgoing(self._topics.rejected, partition % self._rejected_partitions, key, msgspec.json.encode(record))


def _bytes_field(name: str, content: bytes | None) -> dict[str, object]:
    if content is None:
        return {name: None}
    kept, marks = content[:KEPT_BYTES], {"truncated": True} if len(content) > KEPT_BYTES else {}
    try:
        return {name: kept.decode(), **marks}
    except UnicodeDecodeError:
        return {f"{name}_base64": base64.b64encode(kept).decode(), **marks}
