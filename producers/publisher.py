"""The worker's one way out: forecasts, rejected and forwarded messages, state and offsets in one transaction."""

from collections.abc import Mapping, Sequence

from metercast.producers.keyed import keyed_messages
from metercast.producers.records import issued
from metercast.producers.rejections import RejectedTopic, Rejection
from metercast.stream.engine import Step
from metercast.stream.errors import InputError
from metercast.stream.state.journal import Entry
from metercast.stream.transport.clients import SIZE_LIMIT, ensure_topic, message_room
from metercast.stream.transport.interface import Client, Commit, Outgoing
from metercast.stream.transport.partitioning import Partitioner
from metercast.stream.transport.settings import KafkaSettings, TopicSettings

STATE_TOPIC_CONFIG = {
    "cleanup.policy": "compact",
    "segment.bytes": str(32 << 20),  # Segments are small, since the active one is never compacted.
    "max.compaction.lag.ms": str(86_400_000),  # Within a day, an erased meter leaves a quiet topic's disks too.
    SIZE_LIMIT: str(1 << 20),  # The broker's default could refuse an image.
}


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
        self._rejected = RejectedTopic(client, topics.rejected)
        ensure_state_topic(client, kafka, topics.readings, partitions)
        # A detour topic that is still missing will be made with room for any batch.
        written = [*outputs, topics.rejected, kafka.detour_topic]
        self._batch_bytes = min(message_room(client, topic) for topic in written)
        self._transactions = client.transactions(self._batch_bytes)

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
        batches = [self._rejected.messages(rejections, topics.readings)]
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
        self._transactions = self._client.transactions(self._batch_bytes)

    def close(self) -> None:
        self._transactions.close()
