"""The transport on kafka-python, with guards for the ways in which that client can lose data quietly."""

import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any

import msgspec
from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.structs import MemberState, OffsetAndMetadata, TopicPartition

from metercast.stream.errors import InputError, ServiceError
from metercast.stream.transport.interface import Commit, Fenced, Messages, Outgoing, Poll, TransportError, loads
from metercast.stream.transport.settings import KafkaSettings

_CLOSE_S = 2
_END = "\0"  # of a note: confluent-kafka writes one, and reads on into other memory without it
_REBALANCE_POLL_MS = 1000  # shorter polls can abandon each attempt to join, for ever
_CLIENTS = (KafkaAdminClient, KafkaConsumer, KafkaProducer)
_RESERVED = {
    *("bootstrap_servers", "security_protocol", "sasl_plain_username", "sasl_plain_password", "ssl_password"),
    *("group_id", "group_instance_id", "enable_auto_commit", "auto_offset_reset", "isolation_level"),
    *("session_timeout_ms", "max_poll_interval_ms", "max_poll_records", "partition_assignment_strategy"),
    *("acks", "enable_idempotence", "transactional_id", "transaction_timeout_ms"),
}
_TUNING = {
    "client_id": "metercast",
    "retry_backoff_ms": 20,
    "reconnect_backoff_max_ms": 1000,
    "metrics_enabled": False,
    "allow_auto_create_topics": False,
    "fetch_max_wait_ms": 100,
    "heartbeat_interval_ms": 1000,
    "linger_ms": 1000,  # every batch of sends ends in a flush
    "batch_size": 256 * 1024,
    "max_request_size": 1_048_000,
    "compression_type": "lz4",
}


class KafkaPythonClient:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._timeout_ms = int(settings.timeout.total_seconds() * 1000)
        self._config = _config(settings)
        try:
            self._admin = self._open(KafkaAdminClient, request_timeout_ms=self._timeout_ms)
        except TransportError as error:
            raise TransportError(settings.unreachable(error.__context__)) from None
        self._consumers: dict[str, KafkaConsumer] = {}

    def partition_count(self, topic: str) -> int:
        with self.translated(f"looking up the topic {topic}"):
            return (
                len(self._admin.describe_topics([topic])[0]["partitions"]) if topic in self._admin.list_topics() else 0
            )

    def create_topic(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        request = {"num_partitions": partitions, "replication_factor": -1, "configs": dict(config)}
        with self.translated(f"creating the topic {topic}"):
            try:
                with suppress(errors.TopicAlreadyExistsError):
                    self._admin.create_topics({topic: request})
            except errors.BrokerResponseError as error:
                raise ServiceError(f"the topic {topic} is missing and could not be created: {error}") from None

    def offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, range]:
        if not (places := [TopicPartition(topic, partition) for partition in partitions]):
            return {}
        consumer = self._consumer("offsets", isolation_level="read_uncommitted")
        with self.translated(f"asking for the offsets of {topic}"):
            first = consumer.beginning_offsets(places, self._timeout_ms)
            end = consumer.end_offsets(places, self._timeout_ms)
        return {place.partition: range(first[place], end[place]) for place in places}

    def committed(self, topic: str, partition: int, timeout_s: float) -> Commit | None:
        consumer = self._consumer("committed", group_id=self._settings.group_id)
        with self.translated("asking for the group's offsets"):
            try:
                found = consumer.committed(TopicPartition(topic, partition), True, timeout_s * 1000)
            except errors.KafkaTimeoutError:
                _close(self._consumers.pop("committed"))  # it would give this request's answer to the next
                raise TimeoutError from None
        return found and Commit(found.offset, (found.metadata or "").rstrip(_END))

    def member_count(self) -> int:
        with self.translated("describing the group"):
            return len(self._admin.describe_groups([self._settings.group_id])[self._settings.group_id]["members"])

    def read(self, topic: str, spans: Mapping[int, range]) -> Iterator[tuple[int, Messages]]:
        if not (ends := {TopicPartition(topic, partition): span.stop for partition, span in spans.items() if span}):
            return
        consumer = self._consumer("read", auto_offset_reset="earliest", max_partition_fetch_bytes=16 << 20)
        with self.translated(f"reading {topic}"):
            consumer.assign(list(ends))
            for place in ends:
                consumer.seek(place, spans[place.partition].start)
            consumer.resume(*ends)
            progress = time.monotonic()
            while ends:
                for place, records in consumer.poll(20).items():
                    yield place.partition, _messages([record for record in records if record.offset < ends[place]])
                    progress = time.monotonic()
                # Markers and aborted messages are never delivered, so only the position shows the end.
                for place in [place for place, end in ends.items() if consumer.position(place) >= end]:
                    consumer.pause(place)
                    del ends[place]
                if time.monotonic() - progress > self._settings.patience_s:
                    raise TransportError(f"Kafka sent nothing from {topic} for {self._settings.patience_s:g} s")

    def subscribe(self, topic: str, max_messages: int) -> "_Subscription":
        consumer = self._open(
            KafkaConsumer,
            group_id=self._settings.group_id,
            session_timeout_ms=int(self._settings.session_timeout.total_seconds() * 1000),
            max_poll_interval_ms=int(self._settings.poll_timeout.total_seconds() * 1000),
            max_poll_records=max_messages,
            auto_offset_reset="none",  # a reset would jump over lost input without a word
        )
        return _Subscription(self, consumer, topic)

    def producer(self) -> "_Producer":
        return _Producer(self, self._open(KafkaProducer), self._settings.patience_s)

    def transactions(self) -> "_Producer":
        # The group's generation fences a replaced worker, so the id only has to be unique.
        producer = self._open(
            KafkaProducer,
            transactional_id=f"{self._settings.group_id}-{uuid.uuid4()}",
            transaction_timeout_ms=int(self._settings.transaction_timeout.total_seconds() * 1000),
        )
        return _Producer(self, producer, self._settings.patience_s).initialised()

    def close(self) -> None:
        for consumer in self._consumers.values():
            _close(consumer)
        self._admin.close()

    @contextmanager
    def translated(self, doing: str) -> Iterator[None]:
        try:
            yield
        except errors.KafkaError as error:
            raise TransportError(f"Kafka failed while {doing}: {self._settings.hidden(error)}") from None

    def _consumer(self, purpose: str, **options: Any) -> KafkaConsumer:
        if purpose not in self._consumers:
            self._consumers[purpose] = self._open(KafkaConsumer, **options)
        return self._consumers[purpose]

    def _open(self, kind: Any, **options: Any) -> Any:
        with self.translated("connecting"):
            return kind(
                **{name: value for name, value in self._config.items() if name in kind.DEFAULT_CONFIG} | options
            )


def _config(settings: KafkaSettings) -> dict[str, Any]:
    sasl_password, key_password = settings.passwords
    config: dict[str, Any] = {
        "bootstrap_servers": [server.strip() for server in settings.bootstrap_servers.split(",")],
        "bootstrap_timeout_ms": int(settings.timeout.total_seconds() * 1000),
        "max_block_ms": int(settings.patience_s * 1000),
        "enable_auto_commit": False,
        "isolation_level": "read_committed",
        "security_protocol": settings.protocol,
        "ssl_cafile": settings.ssl_ca_file,
        "ssl_certfile": settings.ssl_cert_file,
        "ssl_keyfile": settings.ssl_key_file,
        "ssl_password": key_password or "",  # with None, OpenSSL would prompt at the terminal
        "sasl_mechanism": settings.sasl_mechanism if settings.protocol.startswith("SASL") else None,
        "sasl_plain_username": settings.sasl_username,
        "sasl_plain_password": sasl_password,
    }
    defaults = {name: value for kind in _CLIENTS for name, value in kind.DEFAULT_CONFIG.items()}
    for name, text in settings.client_options(_RESERVED).items():
        if name not in defaults:
            raise InputError(f"kafka.options: kafka-python has no setting {name!r}")
        kind = type(defaults[name]) if isinstance(defaults[name], int | float | str) else int if text.isdigit() else str
        try:
            config[name] = msgspec.convert(text, kind, strict=False)
        except msgspec.ValidationError:
            raise InputError(f"kafka.options: {name} must be of type {kind.__name__}") from None
    return _TUNING | config


def _messages(records: Sequence[Any]) -> Messages:
    return Messages._make(list(map(attrgetter(name), records)) for name in ("key", "value", "offset"))


def _close(consumer: KafkaConsumer) -> None:
    with suppress(errors.KafkaError):
        consumer.close(timeout_ms=_CLOSE_S * 1000)


class _Subscription(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, client: KafkaPythonClient, consumer: KafkaConsumer, topic: str) -> None:
        self._client = client
        self._consumer = consumer
        self._topic = topic
        self._renewals = self._reported_renewals = 0
        consumer.subscribe([topic], listener=self)

    # The listeners run on the client's I/O thread, where a request would fail: they only take note.
    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        pass

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        for place in assigned:
            self._consumer.seek(place, 0)  # a placeholder, or a partition with no committed offset raises
        self._renewals += 1

    def poll(self, timeout_s: float) -> Poll:
        with self._client.translated(f"reading {self._topic}"):
            joined = self._membership() is not None
            polled = self._consumer.poll(timeout_s * 1000 if joined else _REBALANCE_POLL_MS)
        membership = self._membership()
        renewals = self._renewals
        if membership is None:  # what was polled comes again, since the next assignment starts from a seek
            return Poll({}, None, None)
        if renewals != self._reported_renewals:
            self._reported_renewals = renewals
            return Poll({}, membership, frozenset(place.partition for place in self._consumer.assignment()))
        oldest_at = min((records[0].timestamp for records in polled.values()), default=0) / 1000
        return Poll({at.partition: _messages(records) for at, records in polled.items()}, membership, None, oldest_at)

    def _membership(self) -> object | None:
        # After a missed poll the generation is -1, which the broker would accept without fencing.
        metadata = self._consumer.group_metadata()
        return metadata if metadata.state == MemberState.STABLE and metadata.generation_id > 0 else None

    def resume(self, partition: int, offset: int) -> None:
        with self._client.translated(f"resuming {self._topic}"):
            self._consumer.seek(TopicPartition(self._topic, partition), offset)
            self._consumer.resume(TopicPartition(self._topic, partition))

    def position(self, partition: int) -> int:
        with self._client.translated("asking for the consumer's position"):
            position = self._consumer.position(TopicPartition(self._topic, partition), _REBALANCE_POLL_MS)
        if position is None:
            raise TransportError(f"Kafka gave no position for partition {partition} of {self._topic}")
        return int(position)

    def close(self) -> None:
        _close(self._consumer)


class _Producer:
    def __init__(self, client: KafkaPythonClient, producer: KafkaProducer, patience_s: float) -> None:
        self._client = client
        self._producer = producer
        self._patience_s = patience_s

    def initialised(self) -> "_Producer":
        try:
            with self._client.translated("starting transactions"):
                self._bounded(self._producer.init_transactions)
        except TransportError:
            self.close()
            raise
        return self

    def send(self, batches: Iterable[Outgoing]) -> None:
        send = self._producer.send
        for load in loads(batches):
            with self._client.translated("publishing"):
                futures = [
                    send(topic, value, key, None, partition)
                    for topic, *columns in load
                    for partition, key, value in zip(*columns, strict=True)
                ]
                self._producer.flush(self._patience_s)
                # A commit goes through even after a batch was dropped, so each send has to be checked.
                for future in futures:
                    if not future.succeeded():
                        future.get(self._patience_s)

    def commit(
        self, batches: Iterable[Outgoing], topic: str, offsets: Mapping[int, Commit], membership: object
    ) -> None:
        with self._client.translated("committing"):
            self._producer.begin_transaction()
            try:
                self.send(batches)
            except (InputError, ValueError, KeyboardInterrupt):  # from the source of the batches
                self._bounded(self._producer.abort_transaction)
                raise
            places = {
                TopicPartition(topic, number): OffsetAndMetadata(offset, note + _END)
                for number, (offset, note) in offsets.items()
            }
            try:
                self._bounded(self._producer.send_offsets_to_transaction, places, membership)
            except errors.CommitFailedError:
                # Left open, the transaction would hold up the next owner until it timed out.
                self._bounded(self._producer.abort_transaction)
                raise Fenced("the group rebalanced during a transaction") from None
            self._bounded(self._producer.commit_transaction)

    def _bounded(self, request: Callable[..., object], *arguments: object) -> None:
        """The client's transactional requests wait for ever, so they wait on a thread that can be left behind."""
        done: Future[object] = Future()

        def wait() -> None:
            try:
                done.set_result(request(*arguments))
            except Exception as error:
                done.set_exception(error)

        threading.Thread(target=wait, daemon=True).start()
        try:
            done.result(self._patience_s)
        except TimeoutError:
            raise TransportError(f"Kafka did not answer for a transaction within {self._patience_s:g} s") from None

    def close(self) -> None:
        # The client flushes before it closes, and stays open if that fails. What is unsent now is abandoned anyway.
        self._producer.flush = lambda _: None
        self._producer.close(_CLOSE_S)
