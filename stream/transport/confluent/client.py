"""The client on confluent-kafka: topics, offsets and the group, and the way to its consumers and producers."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from confluent_kafka.cimpl import NewTopic

from metercast.stream.errors import ServiceError
from metercast.stream.transport.confluent.connection import Connection, error_of
from metercast.stream.transport.confluent.consuming import Subscription, read_spans
from metercast.stream.transport.confluent.producing import Producer, Transactions
from metercast.stream.transport.interface import Commit, Messages, TransportError
from metercast.stream.transport.settings import KafkaSettings

# A partition has no leader while its topic is new, or its broker restarts. The admin client does not retry then.
_NO_LEADER = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.OFFSET_NOT_AVAILABLE,
)


class ConfluentClient:
    """See `Client` in the interface for what each method does."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._timeout_s = settings.timeout.total_seconds()
        self._connection = Connection(settings)
        self._consumers: dict[str, Consumer] = {}
        self._admin = self._reach_the_broker()

    def partition_count(self, topic: str) -> int:
        with self._connection.translated(f"looking up the topic {topic}"):
            return len(self._admin.list_topics(topic, self._timeout_s).topics[topic].partitions)

    def create_topic(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        request = NewTopic(topic, partitions, config=dict(config))
        with self._connection.translated(f"creating the topic {topic}"):
            try:
                self._admin.create_topics([request], request_timeout=self._timeout_s)[topic].result()
            except KafkaException as exception:
                error = error_of(exception)
                if error.code() < 0:  # negative codes are the client's own, so the broker has refused nothing
                    raise
                if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    message = f"the topic {topic} is missing and could not be created: {error.str()}"
                    raise ServiceError(message) from None

    def offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, range]:
        places = [TopicPartition(topic, partition) for partition in partitions]
        if not places:
            return {}
        deadline = time.monotonic() + self._timeout_s
        with self._connection.translated(f"asking for the offsets of {topic}"):
            while True:
                try:
                    return self._list_offsets(places)
                except KafkaException as exception:
                    if error_of(exception).code() not in _NO_LEADER or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)

    def committed(self, topic: str, partition: int, timeout_s: float) -> Commit | None:
        with self._connection.translated("asking for the group's offsets"):
            try:
                (found,) = self._consumer("committed", {}).committed([TopicPartition(topic, partition)], timeout_s)
                if found.error:
                    raise KafkaException(found.error)
            except KafkaException as exception:
                if error_of(exception).code() in (KafkaError._TIMED_OUT, KafkaError.UNSTABLE_OFFSET_COMMIT):
                    raise TimeoutError from None
                raise
        if found.offset < 0:
            return None
        try:
            return Commit(found.offset, found.metadata or "")
        except UnicodeDecodeError:  # the library reads past the end of a note that another program wrote
            return Commit(found.offset)

    def member_count(self) -> int:
        group_id = self._settings.group_id
        with self._connection.translated("describing the group"):
            groups = self._admin.describe_consumer_groups([group_id], request_timeout=self._timeout_s)
            return len(groups[group_id].result().members)

    def read(self, topic: str, spans: Mapping[int, range]) -> Iterator[tuple[int, Messages]]:
        spans = {partition: span for partition, span in spans.items() if span}
        if not spans:
            return
        consumer = self._consumer("read", {"auto.offset.reset": "earliest", "max.partition.fetch.bytes": 16 << 20})
        with self._connection.translated(f"reading {topic}"):
            yield from read_spans(consumer, topic, spans, self._settings.patience_s)

    def subscribe(self, topic: str, max_messages: int) -> Subscription:
        return Subscription(self._connection, topic, max_messages)

    def producer(self) -> Producer:
        return Producer(self._connection, {"enable.idempotence": True})

    def transactions(self) -> Transactions:
        return Transactions(self._connection)

    def close(self) -> None:
        for consumer in self._consumers.values():
            consumer.close()

    def _reach_the_broker(self) -> AdminClient:
        """Return an admin client that has had an answer. The cause of a failure comes only through a callback."""
        errors: list[KafkaError] = []
        admin = self._connection.open(AdminClient, {"error_cb": errors.append})
        try:
            admin.list_topics(timeout=self._timeout_s)
        except KafkaException:
            admin.poll(0)
            causes = [error.str() for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
            raise TransportError(self._settings.unreachable(causes[-1] if causes else "")) from None
        return admin

    def _list_offsets(self, places: list[TopicPartition]) -> dict[int, range]:
        options: dict[str, Any] = {
            "isolation_level": IsolationLevel.READ_UNCOMMITTED,
            "request_timeout": self._timeout_s,
        }
        starts = self._admin.list_offsets(dict.fromkeys(places, OffsetSpec.earliest()), **options)
        ends = self._admin.list_offsets(dict.fromkeys(places, OffsetSpec.latest()), **options)
        return {place.partition: range(starts[place].result().offset, ends[place].result().offset) for place in places}

    def _consumer(self, purpose: str, options: Mapping[str, object]) -> Consumer:
        """Return the consumer that is kept for this purpose. It never joins the group."""
        if purpose not in self._consumers:
            self._consumers[purpose] = self._connection.open(Consumer, options)
        return self._consumers[purpose]
