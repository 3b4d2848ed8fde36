"""The client on kafka-python: topics, offsets and the group, and the way to its consumers and producers."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from kafka import KafkaAdminClient, KafkaConsumer, errors
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.structs import TopicPartition

from metercast.stream.errors import ServiceError
from metercast.stream.transport.interface import (
    MOST_MESSAGE_BYTES,
    Commit,
    Messages,
    Refused,
    Topic,
    TransportError,
    Unreachable,
)
from metercast.stream.transport.kafka_python.connection import Connection
from metercast.stream.transport.kafka_python.consuming import Subscription, close_consumer, read_spans
from metercast.stream.transport.kafka_python.producing import END_OF_NOTE, Producer, Transactions
from metercast.stream.transport.settings import KafkaSettings, milliseconds

_BROKERS_DEFAULT = -1  # as a new topic's replication factor


class KafkaPythonClient:
    """See `Client` in the interface for what each method does."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._timeout_ms = milliseconds(settings.timeout)
        self._connection = Connection(settings)
        self._consumers: dict[str, KafkaConsumer] = {}
        try:
            self._admin = self._connection.open(KafkaAdminClient, request_timeout_ms=self._timeout_ms)
        except TransportError as error:
            raise Unreachable(settings.unreachable(error.__context__)) from None

    def describe(self, topics: Collection[str]) -> dict[str, Topic]:
        with self._connection.translated("looking up topics"):
            descriptions = self._admin.describe_topics(list(topics))
        return {
            found["name"]: Topic(str(found.get("topic_id") or ""), len(found["partitions"]))
            for found in descriptions
            if found["partitions"]
        }

    def partition_count(self, topic: str) -> int:
        return sum(found.partitions for found in self.describe([topic]).values())

    def create_topic(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        request = {"num_partitions": partitions, "replication_factor": _BROKERS_DEFAULT, "configs": dict(config)}
        with self._connection.translated(f"creating the topic {topic}"):
            try:
                with suppress(errors.TopicAlreadyExistsError):
                    self._admin.create_topics({topic: request})
            except errors.BrokerResponseError as error:
                raise ServiceError(f"the topic {topic} is missing and could not be created: {error}") from None

    def topic_config(self, topic: str) -> dict[str, str]:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        with self._connection.translated(f"asking for the settings of {topic}"):
            entries = self._admin.describe_configs([resource], config_filter="all")["topic"][topic]
        if not entries:  # The library drops the broker's error.
            raise Refused("the broker does not show the topic's settings")
        return {name: entry["value"] for name, entry in entries.items()}

    def set_topic_config(self, topic: str, config: Mapping[str, str]) -> None:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, dict(config))
        with self._connection.translated(f"changing the settings of {topic}"):
            answer = self._admin.alter_configs([resource], raise_on_unknown=False)["topic"][topic]
        if answer != "OK":
            raise Refused(answer)

    def offsets(self, topic: str, partitions: Iterable[int], readable: bool = False) -> dict[int, range]:
        places = [TopicPartition(topic, partition) for partition in partitions]
        if not places:
            return {}
        isolation = "read_committed" if readable else "read_uncommitted"
        consumer = self._consumer(f"{isolation} offsets", isolation_level=isolation)
        with self._connection.translated(f"asking for the offsets of {topic}"):
            starts = consumer.beginning_offsets(places, self._timeout_ms)
            ends = consumer.end_offsets(places, self._timeout_ms)
        return {place.partition: range(starts[place], ends[place]) for place in places}

    def committed(self, topic: str, partition: int, timeout_s: float) -> Commit | None:
        consumer = self._consumer("committed", group_id=self._settings.group_id)
        with self._connection.translated("asking for the group's offsets"):
            try:
                found = consumer.committed(TopicPartition(topic, partition), metadata=True, timeout_ms=timeout_s * 1000)
            except errors.KafkaTimeoutError:
                # The consumer would take this request's late answer for that of the next.
                close_consumer(self._consumers.pop("committed"))
                raise TimeoutError from None
        if found is None:
            return None
        note = found.metadata or ""
        return Commit(found.offset, note.rstrip(END_OF_NOTE))

    def member_count(self) -> int:
        group_id = self._settings.group_id
        with self._connection.translated("describing the group"):
            return len(self._admin.describe_groups([group_id])[group_id]["members"])

    def read(self, topic: str, spans: Mapping[int, range]) -> Iterator[tuple[int, Messages]]:
        if not any(spans.values()):
            return
        consumer = self._consumer("read", auto_offset_reset="earliest", max_partition_fetch_bytes=16 << 20)
        with self._connection.translated(f"reading {topic}"):
            yield from read_spans(consumer, topic, spans, self._settings.patience_s)

    def subscribe(self, topic: str, max_messages: int) -> Subscription:
        return Subscription(self._connection, topic, max_messages)

    def producer(self, batch_bytes: int = MOST_MESSAGE_BYTES) -> Producer:
        return Producer(self._connection, batch_bytes)

    def transactions(self, batch_bytes: int = MOST_MESSAGE_BYTES) -> Transactions:
        return Transactions(self._connection, batch_bytes)

    def close(self) -> None:
        for consumer in self._consumers.values():
            close_consumer(consumer)
        self._admin.close()

    def _consumer(self, purpose: str, **options: object) -> KafkaConsumer:
        """Return the consumer that is kept for this purpose. It never joins the group."""
        if purpose not in self._consumers:
            self._consumers[purpose] = self._connection.open(KafkaConsumer, **options)
        return self._consumers[purpose]
