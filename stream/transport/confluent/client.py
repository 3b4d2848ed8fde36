"""The client on confluent-kafka: topics, offsets and the group, and the way to its consumers and producers."""

import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition, Uuid
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, OffsetSpec, ResourceType
from confluent_kafka.cimpl import NewTopic

from metercast.stream.errors import ServiceError
from metercast.stream.transport.confluent.connection import Connection, error_of
from metercast.stream.transport.confluent.consuming import Subscription, read_spans
from metercast.stream.transport.confluent.producing import Producer, Transactions
from metercast.stream.transport.interface import (
    MOST_MESSAGE_BYTES,
    Commit,
    Messages,
    Refused,
    Topic,
    Unreachable,
)
from metercast.stream.transport.settings import KafkaSettings

# A partition has no leader while its topic is new, or its broker restarts. The admin client does not retry then.
_NO_LEADER = (
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError._TIMED_OUT,
)
_FIRST_ATTEMPT_S = 2
_NOT_LISTED = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED)


class ConfluentClient:
    """See `Client` in the interface for what each method does."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._timeout_s = settings.timeout.total_seconds()
        self._connection = Connection(settings)
        self._consumers: dict[str, Consumer] = {}
        self._admin = self._reach_the_broker()

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        found = {}
        with self._connection.translated("looking up topics"):
            answers = self._admin.describe_topics(TopicCollection(list(topics)), request_timeout=self._timeout_s)
            for name, answer in answers.items():
                try:
                    description = answer.result()
                except KafkaException as exception:
                    if error_of(exception).code() not in _NOT_LISTED:
                        raise
                else:
                    found[name] = Topic(_as_text(description.topic_id), len(description.partitions))
        return found

    def partition_count(self, topic: str) -> int:
        return sum(found.partitions for found in self.describe([topic]).values())

    def create_topic(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        request = NewTopic(topic, partitions, config=dict(config))
        with self._connection.translated(f"creating the topic {topic}"):
            try:
                _granted(self._admin.create_topics([request], request_timeout=self._timeout_s)[topic])
            except Refused as refusal:
                raise ServiceError(f"the topic {topic} is missing and could not be created: {refusal}") from None

    def topic_config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        with self._connection.translated(f"asking for the settings of {topic}"):
            entries = _granted(self._admin.describe_configs([resource], request_timeout=self._timeout_s)[resource])
        return {name: entry.value for name, entry in entries.items()}

    def set_topic_config(self, topic: str, config: Mapping[str, str]) -> None:
        entries = [ConfigEntry(*entry, incremental_operation=AlterConfigOpType.SET) for entry in config.items()]
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)
        with self._connection.translated(f"changing the settings of {topic}"):
            _granted(self._admin.incremental_alter_configs([resource], request_timeout=self._timeout_s)[resource])

    def offsets(self, topic: str, partitions: Iterable[int], readable: bool = False) -> dict[int, range]:
        places = [TopicPartition(topic, partition) for partition in partitions]
        if not places:
            return {}
        began = time.monotonic()
        deadline = began + self._timeout_s
        with self._connection.translated(f"asking for the offsets of {topic}"):
            while True:
                # A request to a dead leader waits out all its time, so each gets only as much as has passed so far.
                attempt_s = min(max(time.monotonic() - began, _FIRST_ATTEMPT_S), self._timeout_s)
                try:
                    return self._list_offsets(places, readable, attempt_s)
                except KafkaException as exception:
                    if error_of(exception).code() not in _NO_LEADER or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)
                    self._admin.list_topics(topic, self._timeout_s)  # Else it would keep asking the old leader.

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
        if not any(spans.values()):
            return
        consumer = self._consumer("read", {"auto.offset.reset": "earliest", "max.partition.fetch.bytes": 16 << 20})
        with self._connection.translated(f"reading {topic}"):
            yield from read_spans(consumer, topic, spans, self._settings.patience_s)

    def subscribe(self, topic: str, max_messages: int) -> Subscription:
        return Subscription(self._connection, topic, max_messages)

    def producer(self, batch_bytes: int = MOST_MESSAGE_BYTES) -> Producer:
        return Producer(self._connection, batch_bytes, {"enable.idempotence": True})

    def transactions(self, batch_bytes: int = MOST_MESSAGE_BYTES) -> Transactions:
        return Transactions(self._connection, batch_bytes)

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
            raise Unreachable(self._settings.unreachable(causes[-1] if causes else "")) from None
        return admin

    def _list_offsets(self, places: list[TopicPartition], readable: bool, timeout_s: float) -> dict[int, range]:
        options: dict[str, Any] = {
            "isolation_level": IsolationLevel.READ_COMMITTED if readable else IsolationLevel.READ_UNCOMMITTED,
            "request_timeout": timeout_s,
        }
        starts = self._admin.list_offsets(dict.fromkeys(places, OffsetSpec.earliest()), **options)
        ends = self._admin.list_offsets(dict.fromkeys(places, OffsetSpec.latest()), **options)
        return {place.partition: range(_offset_in(starts[place]), _offset_in(ends[place])) for place in places}

    def _consumer(self, purpose: str, options: Mapping[str, object]) -> Consumer:
        """Return the consumer that is kept for this purpose. It never joins the group."""
        if purpose not in self._consumers:
            self._consumers[purpose] = self._connection.open(Consumer, options)
        return self._consumers[purpose]


def _offset_in(answer: Future[Any]) -> int:
    """If the request to a leader fails, librdkafka gives -1001 and no error. That would pass for an empty topic."""
    offset: int = answer.result().offset
    if offset < 0:
        raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE, "a partition's leader did not answer"))
    return offset


def _granted(answer: Future[Any]) -> Any:
    """Return the result of an admin request, or raise Refused. It is no refusal that a new topic is there already."""
    try:
        return answer.result()
    except KafkaException as exception:
        error = error_of(exception)
        if error.code() < 0:  # Negative codes are the client's own, so the broker has refused nothing.
            raise
        if error.code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise Refused(error.str()) from None


def _as_text(topic_id: Uuid) -> str:
    """Write an id as kafka-python does, since workers of both clients share what they store."""
    halves = (topic_id.get_most_significant_bits(), topic_id.get_least_significant_bits())
    packed = b"".join(half.to_bytes(8, signed=True) for half in halves)
    return str(uuid.UUID(bytes=packed)) if any(packed) else ""
