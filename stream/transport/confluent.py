"""The transport on confluent-kafka, whose core is librdkafka."""

import logging
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from confluent_kafka.cimpl import NewTopic

from metercast.stream.errors import InputError, ServiceError
from metercast.stream.transport.interface import (
    UNSENT_MESSAGES,
    Commit,
    Fenced,
    Messages,
    Outgoing,
    Poll,
    TransportError,
    loads,
)
from metercast.stream.transport.settings import KafkaSettings

_RESERVED = {
    *("bootstrap.servers", "security.protocol", "sasl.username", "sasl.password", "ssl.key.password"),
    *("group.id", "group.instance.id", "group.protocol", "enable.auto.commit", "auto.offset.reset", "isolation.level"),
    *("session.timeout.ms", "max.poll.interval.ms", "enable.partition.eof", "partition.assignment.strategy"),
    *("acks", "request.required.acks", "enable.idempotence", "transactional.id", "transaction.timeout.ms"),
}
_TUNING = {
    "client.id": "metercast",
    "retry.backoff.ms": 20,
    "reconnect.backoff.max.ms": 1000,
    "socket.nagle.disable": True,
    "allow.auto.create.topics": False,
    "fetch.wait.max.ms": 100,
    "fetch.queue.backoff.ms": 10,  # the default of a second starves a fast reader
    "heartbeat.interval.ms": 1000,
    "linger.ms": 100,  # every batch of sends ends in a flush
    "queue.buffering.max.messages": 4 * UNSENT_MESSAGES,
    "compression.type": "lz4",
}
_FENCED = (KafkaError.ILLEGAL_GENERATION, KafkaError.UNKNOWN_MEMBER_ID, KafkaError.REBALANCE_IN_PROGRESS)
_NO_LEADER = (  # as in a new topic, or while a broker restarts; the admin client does not retry
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.OFFSET_NOT_AVAILABLE,
)
_GENERATION = slice(7, 11)  # in the group's metadata, after "CGMDv2:"


class ConfluentClient:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._timeout_s = settings.timeout.total_seconds()
        self._config = _config(settings)
        self._consumers = dict[str, Consumer]()
        troubles: list[KafkaError] = []
        self._admin = self._open(AdminClient, {"error_cb": troubles.append})
        try:
            self._admin.list_topics(timeout=self._timeout_s)
        except KafkaException:
            self._admin.poll(0)
            causes = [trouble.str() for trouble in troubles if trouble.code() != KafkaError._ALL_BROKERS_DOWN]
            raise TransportError(settings.unreachable(*causes[-1:])) from None

    def partition_count(self, topic: str) -> int:
        with self.translated(f"looking up the topic {topic}"):
            return len(self._admin.list_topics(topic, self._timeout_s).topics[topic].partitions)

    def create_topic(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        request = NewTopic(topic, partitions, config=dict(config))
        with self.translated(f"creating the topic {topic}"):
            try:
                self._admin.create_topics([request], request_timeout=self._timeout_s)[topic].result()
            except KafkaException as error:
                if error.args[0].code() < 0:  # the client's own, not the broker's
                    raise
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    cause = error.args[0].str()
                    raise ServiceError(f"the topic {topic} is missing and could not be created: {cause}") from None

    def offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, range]:
        if not (places := [TopicPartition(topic, partition) for partition in partitions]):
            return {}
        options: dict[str, Any] = {
            "isolation_level": IsolationLevel.READ_UNCOMMITTED,
            "request_timeout": self._timeout_s,
        }
        deadline = time.monotonic() + self._timeout_s
        with self.translated(f"asking for the offsets of {topic}"):
            while True:
                try:
                    first, end = (
                        self._admin.list_offsets(dict.fromkeys(places, which), **options)
                        for which in (OffsetSpec.earliest(), OffsetSpec.latest())
                    )
                    return {at.partition: range(first[at].result().offset, end[at].result().offset) for at in places}
                except KafkaException as error:
                    if error.args[0].code() not in _NO_LEADER or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)

    def committed(self, topic: str, partition: int, timeout_s: float) -> Commit | None:
        with self.translated("asking for the group's offsets"):
            try:
                (found,) = self._consumer("committed").committed([TopicPartition(topic, partition)], timeout_s)
                if found.error:
                    raise KafkaException(found.error)
            except KafkaException as error:
                if error.args[0].code() in (KafkaError._TIMED_OUT, KafkaError.UNSTABLE_OFFSET_COMMIT):
                    raise TimeoutError from None
                raise
        with suppress(UnicodeDecodeError):  # it reads past the end of a note that another program wrote
            return Commit(found.offset, found.metadata or "") if found.offset >= 0 else None
        return Commit(found.offset)

    def member_count(self) -> int:
        with self.translated("describing the group"):
            groups = self._admin.describe_consumer_groups([self._settings.group_id], request_timeout=self._timeout_s)
            return len(groups[self._settings.group_id].result().members)

    def read(self, topic: str, spans: Mapping[int, range]) -> Iterator[tuple[int, Messages]]:
        if not (ends := {partition: span.stop for partition, span in spans.items() if span}):
            return
        consumer = self._consumer("read", {"auto.offset.reset": "earliest", "max.partition.fetch.bytes": 16 << 20})
        positions = dict.fromkeys(ends, 0)
        progress = time.monotonic()
        with self.translated(f"reading {topic}"):
            consumer.assign([TopicPartition(topic, partition, spans[partition].start) for partition in ends])
            while ends:
                for partition, messages in _by_partition(consumer.consume(500, 0.02), positions).items():
                    end = ends.get(partition, 0)
                    yield partition, messages.take([n for n, offset in enumerate(messages.offsets) if offset < end])
                    progress = time.monotonic()
                for partition in [partition for partition, end in ends.items() if positions[partition] >= end]:
                    consumer.pause([TopicPartition(topic, partition)])
                    del ends[partition]
                if time.monotonic() - progress > self._settings.patience_s:
                    raise TransportError(f"Kafka sent nothing from {topic} for {self._settings.patience_s:g} s")
            consumer.resume(consumer.assignment())
            consumer.unassign()

    def subscribe(self, topic: str, max_messages: int) -> "_Subscription":
        options = {
            "session.timeout.ms": int(self._settings.session_timeout.total_seconds() * 1000),
            "max.poll.interval.ms": int(self._settings.poll_timeout.total_seconds() * 1000),
            "auto.offset.reset": "error",  # a reset would jump over lost input without a word
        }
        return _Subscription(self, self._open(Consumer, options), topic, max_messages)

    def producer(self) -> "_Producer":
        return self._producer({"enable.idempotence": True})

    def transactions(self) -> "_Producer":
        # The group's generation fences a replaced worker, so the id only has to be unique.
        timeout_ms = int(self._settings.transaction_timeout.total_seconds() * 1000)
        options = {
            "transactional.id": f"{self._settings.group_id}-{uuid.uuid4()}",
            "transaction.timeout.ms": timeout_ms,
        }
        return self._producer(options).initialised()

    def close(self) -> None:
        for consumer in self._consumers.values():
            consumer.close()

    @contextmanager
    def translated(self, doing: str) -> Iterator[None]:
        try:
            yield
        except (KafkaException, SystemError) as error:  # the latter if a callback ran after a fatal error
            if not isinstance(cause := error.__cause__ or error, KafkaException):
                raise
            raise TransportError(f"Kafka failed while {doing}: {self._settings.hidden(cause.args[0].str())}") from None

    def _producer(self, options: Mapping[str, object]) -> "_Producer":
        failures: list[KafkaError] = []
        reports = {"delivery.report.only.error": True, "on_delivery": lambda error, _: failures.append(error)}
        return _Producer(self, self._open(Producer, {**reports, **options}), failures, self._settings.patience_s)

    def _consumer(self, purpose: str, options: Mapping[str, object] | None = None) -> Consumer:
        """One that never joins the group."""
        if purpose not in self._consumers:
            self._consumers[purpose] = self._open(Consumer, options or {})
        return self._consumers[purpose]

    def _open(self, kind: Any, options: Mapping[str, object]) -> Any:
        try:
            return kind({**self._config, **options})
        except KafkaException as error:
            raise InputError(f"kafka: {self._settings.hidden(error.args[0].str())}") from None


def _config(settings: KafkaSettings) -> dict[str, object]:
    sasl_password, key_password = settings.passwords
    security = {
        "ssl.ca.location": settings.ssl_ca_file,
        "ssl.certificate.location": settings.ssl_cert_file,
        "ssl.key.location": settings.ssl_key_file or settings.ssl_cert_file,
        "ssl.key.password": key_password,
        "sasl.mechanism": settings.sasl_mechanism,
        "sasl.username": settings.sasl_username,
        "sasl.password": sasl_password,
    }
    return {
        **_TUNING,
        **{name: str(value) for name, value in security.items() if value},
        "bootstrap.servers": settings.bootstrap_servers,
        "security.protocol": settings.protocol,
        "group.id": settings.group_id,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
        "logger": logging.getLogger("kafka"),
        "log_level": 0,  # its failures are reported by whoever called it
        **settings.client_options(_RESERVED),
    }


def _by_partition(batch: list[Message], positions: dict[int, int]) -> dict[int, Messages]:
    """Also advances the positions. Only the event for a partition's end shows the markers after its last message."""
    groups: dict[Any, list[Message]] = defaultdict(list)
    for partition, message in zip(map(Message.partition, batch), batch, strict=True):
        groups[partition].append(message)
    polled = {}
    for partition, group in groups.items():
        errors = list(map(Message.error, group))
        if failures := [error for error in filter(None, errors) if error.code() != KafkaError._PARTITION_EOF]:
            raise KafkaException(failures[0])
        positions[partition] = (group[-1].offset() or 0) + (not errors[-1])
        if (
            messages := [message for message, error in zip(group, errors, strict=True) if not error]
            if any(errors)
            else group
        ):
            columns = (Message.key, Message.value, Message.offset)
            polled[partition] = Messages._make(list(map(column, messages)) for column in columns)
    return polled


class _Subscription:
    def __init__(self, client: ConfluentClient, consumer: Consumer, topic: str, max_messages: int) -> None:
        self._client = client
        self._consumer = consumer
        self._topic = topic
        self._max_messages = max_messages
        self._assignment: frozenset[int] | None = None
        self._is_renewed = self._has_resumed = False
        self._positions: dict[int, int] = {}  # of the resumed partitions
        consumer.subscribe([topic], on_assign=self._assigned, on_revoke=self._revoked)

    def _assigned(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        self._assignment = frozenset(place.partition for place in places)
        self._is_renewed = True
        consumer.assign([])

    def _revoked(self, consumer: Consumer, _: list[TopicPartition]) -> None:
        self._assignment = None
        self._positions = {}
        self._has_resumed = False
        consumer.unassign()

    def poll(self, timeout_s: float) -> Poll:
        with self._client.translated(f"reading {self._topic}"):
            if self._has_resumed:  # to assign them afresh is surer than librdkafka's pause and seek
                self._consumer.assign([TopicPartition(self._topic, *place) for place in self._positions.items()])
                self._has_resumed = False
            batch = self._consumer.consume(self._max_messages, timeout_s)
            membership: Any = self._consumer.consumer_group_metadata()
            polled = _by_partition(batch, self._positions if self._assignment and not self._is_renewed else {})
        # After a missed poll the generation is -1, which the broker would accept without fencing.
        if self._assignment is None or int.from_bytes(membership[_GENERATION], sys.byteorder, signed=True) <= 0:
            return Poll({}, None, None)
        was_renewed = self._is_renewed
        self._is_renewed = False
        oldest_at = next((message.timestamp()[1] for message in batch if not message.error()), 0) / 1000
        return Poll({}, membership, self._assignment) if was_renewed else Poll(polled, membership, None, oldest_at)

    def resume(self, partition: int, offset: int) -> None:
        self._positions[partition] = offset
        self._has_resumed = True

    def position(self, partition: int) -> int:
        return self._positions[partition]

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()


class _Producer:
    def __init__(
        self, client: ConfluentClient, producer: Producer, failures: list[KafkaError], patience_s: float
    ) -> None:
        self._client = client
        self._producer = producer
        self._failures = failures
        self._patience_s = patience_s

    def initialised(self) -> "_Producer":
        with self._client.translated("starting transactions"):
            self._producer.init_transactions(self._patience_s)
        return self

    def send(self, batches: Iterable[Outgoing]) -> None:
        produce = self._producer.produce
        for load in loads(batches):
            with self._client.translated("publishing"):
                for topic, *columns in load:
                    for partition, key, value in zip(*columns, strict=True):
                        produce(topic, value, key, partition)
                if self._producer.flush(self._patience_s):
                    raise TransportError(f"Kafka did not accept messages within {self._patience_s:g} s")
                if self._failures:
                    raise KafkaException(self._failures[0])

    def commit(
        self, batches: Iterable[Outgoing], topic: str, offsets: Mapping[int, Commit], membership: object
    ) -> None:
        with self._client.translated("committing"):
            self._producer.begin_transaction()
            try:
                self.send(batches)
            except (InputError, ValueError, KeyboardInterrupt):  # from the source of the batches
                self._producer.abort_transaction(self._patience_s)
                raise
            places = [TopicPartition(topic, number, *commit) for number, commit in offsets.items()]
            try:
                self._producer.send_offsets_to_transaction(places, membership, self._patience_s)
            except KafkaException as error:
                if error.args[0].code() not in _FENCED:
                    raise
                # Left open, the transaction would hold up the next owner until it timed out.
                self._producer.abort_transaction(self._patience_s)
                raise Fenced("the group rebalanced during a transaction") from None
            self._producer.commit_transaction(self._patience_s)

    def close(self) -> None:
        with suppress(KafkaException):
            self._producer.purge(blocking=False)
            self._producer.flush(0)
