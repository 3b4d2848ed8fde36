"""The transport on kafka-python, with guards for the ways in which that client can lose data quietly."""

import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.structs import MemberState, OffsetAndMetadata, TopicPartition

from stream.errors import ServiceError
from stream.transport.interface import Message, Outgoing, Poll, TransportError
from stream.transport.settings import KafkaSettings

_CLOSE_S = 2
_REBALANCE_POLL_MS = 1000  # shorter polls can abandon each attempt to join, for ever


@contextmanager
def _translated(doing: str) -> Iterator[None]:
    try:
        yield
    except errors.KafkaError as error:
        raise TransportError(f"Kafka failed while {doing}: {error}") from error


class KafkaPythonClient:
    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._timeout_ms = int(settings.timeout.total_seconds() * 1000)
        self._patience_s = (settings.transaction_timeout + 2 * settings.timeout).total_seconds()
        self._shared = {
            "bootstrap_servers": [server.strip() for server in settings.bootstrap_servers.split(",")],
            "bootstrap_timeout_ms": self._timeout_ms,
            "client_id": "metercast",
            "retry_backoff_ms": 20,
            "reconnect_backoff_max_ms": 1000,
        }
        try:
            self._admin = KafkaAdminClient(**self._shared, request_timeout_ms=self._timeout_ms)
        except errors.KafkaError as error:
            raise TransportError(
                f"no Kafka broker answered at {settings.bootstrap_servers} within {self._timeout_ms / 1000:g} s; "
                "start it, or set kafka.bootstrap_servers"
            ) from error
        # This one never reads, and so sees end offsets past any open transaction.
        self._inspector = self._consumer(isolation_level="read_uncommitted")

    def ensure_topic(self, topic: str, partitions: int, config: Mapping[str, str] | None = None) -> int:
        with _translated(f"looking up the topic {topic}"):
            if topic not in self._admin.list_topics():
                request = {"num_partitions": partitions, "replication_factor": -1, "configs": dict(config or {})}
                try:
                    with suppress(errors.TopicAlreadyExistsError):
                        self._admin.create_topics({topic: request})
                except errors.BrokerResponseError as error:
                    raise ServiceError(f"the topic {topic} is missing and could not be created: {error}") from error
                self._admin.wait_for_topics([topic])
            return len(self._admin.describe_topics([topic])[0]["partitions"])

    def offsets(self, topic: str, partitions: Iterable[int]) -> dict[int, range]:
        places = [TopicPartition(topic, partition) for partition in partitions]
        with _translated(f"asking for the offsets of {topic}"):
            first = self._inspector.beginning_offsets(places, self._timeout_ms)
            end = self._inspector.end_offsets(places, self._timeout_ms)
        return {place.partition: range(first[place], end[place]) for place in places}

    def read(self, topic: str, spans: Mapping[int, range]) -> Iterator[tuple[int, Sequence[Message]]]:
        ends = {TopicPartition(topic, partition): span.stop for partition, span in spans.items() if span}
        if not ends:
            return
        with closing(self._consumer(auto_offset_reset="earliest")) as consumer, _translated(f"reading {topic}"):
            consumer.assign(list(ends))
            for place in ends:
                consumer.seek(place, spans[place.partition].start)
            progress = time.monotonic()
            while ends:
                for place, messages in consumer.poll(100).items():
                    yield place.partition, [message for message in messages if message.offset < ends[place]]
                    progress = time.monotonic()
                # Markers and aborted messages are never delivered, so only the position shows the end.
                for place in [place for place, end in ends.items() if consumer.position(place) >= end]:
                    consumer.pause(place)
                    del ends[place]
                if time.monotonic() - progress > self._patience_s:
                    raise TransportError(f"Kafka sent nothing from {topic} for {self._patience_s:g} s")

    def subscribe(self, topic: str, max_messages: int) -> "_Subscription":
        session_ms = int(self._settings.session_timeout.total_seconds() * 1000)
        consumer = self._consumer(
            group_id=self._settings.group_id,
            session_timeout_ms=session_ms,
            heartbeat_interval_ms=1000,
            max_poll_records=max_messages,
            auto_offset_reset="none",  # a reset would jump over lost input without a word
        )
        return _Subscription(consumer, topic, self._patience_s)

    def producer(self) -> "_Producer":
        return self._producer()

    def transactions(self) -> "_Producer":
        # The group's generation fences a replaced worker, so the id only has to be unique.
        return self._producer(
            transactional_id=f"{self._settings.group_id}-{uuid.uuid4()}",
            transaction_timeout_ms=int(self._settings.transaction_timeout.total_seconds() * 1000),
        )

    def close(self) -> None:
        self._inspector.close(timeout_ms=_CLOSE_S * 1000)
        self._admin.close()

    def _consumer(self, **options: Any) -> KafkaConsumer:
        defaults = {
            "enable_auto_commit": False,
            "isolation_level": "read_committed",
            "allow_auto_create_topics": False,
            "fetch_max_wait_ms": 100,
            "metrics_enabled": False,
        }
        with _translated("connecting a consumer"):
            return KafkaConsumer(**(self._shared | defaults | options))

    def _producer(self, **options: Any) -> "_Producer":
        with _translated("connecting a producer"):
            producer = KafkaProducer(
                **self._shared,
                **options,
                linger_ms=1000,  # every batch of sends ends in a flush
                batch_size=256 * 1024,
                max_request_size=1_048_000,
                compression_type="lz4",
                allow_auto_create_topics=False,
                metrics_enabled=False,
                max_block_ms=int(self._patience_s * 1000),
            )
            if options:
                producer.init_transactions()
        return _Producer(producer, self._patience_s)


class _Subscription(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: KafkaConsumer, topic: str, patience_s: float) -> None:
        self._consumer, self._topic, self._patience_ms = consumer, topic, int(patience_s * 1000)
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
        with _translated(f"reading {self._topic}"):
            joined = self._membership() is not None
            polled = self._consumer.poll(timeout_s * 1000 if joined else _REBALANCE_POLL_MS)
        membership, renewals, assignment = self._membership(), self._renewals, None
        if membership is not None and renewals != self._reported_renewals:
            self._reported_renewals = renewals
            assignment = frozenset(place.partition for place in self._consumer.assignment())
        return Poll({place.partition: messages for place, messages in polled.items()}, membership, assignment)

    def _membership(self) -> object | None:
        # After a missed poll the generation is -1, which the broker would accept without fencing.
        metadata = self._consumer.group_metadata()
        return metadata if metadata.state == MemberState.STABLE and metadata.generation_id > 0 else None

    def committed(self, partition: int) -> int | None:
        with _translated("asking for the group's offsets"):
            try:
                offset: int | None = self._consumer.committed(self._place(partition), timeout_ms=self._patience_ms)
            except errors.KafkaTimeoutError:
                raise TransportError(
                    f"Kafka did not give the group's offset for partition {partition}; if the broker is up and this "
                    "repeats, look for a hanging transaction with kafka-transactions.sh find-hanging"
                ) from None
        return offset

    def resume(self, partition: int, offset: int) -> None:
        self._consumer.seek(self._place(partition), offset)
        self._consumer.resume(self._place(partition))

    def position(self, partition: int) -> int:
        with _translated("asking for the consumer's position"):
            return int(self._consumer.position(self._place(partition), self._patience_ms))

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(timeout_ms=_CLOSE_S * 1000)

    def _place(self, partition: int) -> TopicPartition:
        return TopicPartition(self._topic, partition)


class _Producer:
    def __init__(self, producer: KafkaProducer, patience_s: float) -> None:
        self._producer, self._patience_s = producer, patience_s

    def send(self, messages: Iterable[Outgoing]) -> None:
        with _translated("publishing"):
            send = self._producer.send
            futures = [send(topic, value, key, None, partition) for topic, partition, key, value in messages]
            self._producer.flush(self._patience_s)
            # A commit goes through even after a batch was dropped, so each send has to be checked.
            for future in futures:
                if not future.succeeded():
                    future.get(self._patience_s)

    def commit(self, messages: Iterable[Outgoing], topic: str, offsets: Mapping[int, int], membership: object) -> None:
        places = {TopicPartition(topic, partition): OffsetAndMetadata(offset) for partition, offset in offsets.items()}
        with _translated("committing"):
            self._producer.begin_transaction()
            self.send(messages)
            try:
                self._bounded(self._producer.send_offsets_to_transaction, places, membership)
            except errors.KafkaError:
                # Usually a rebalance. Left open, the transaction would hold up the next owner until it timed out.
                with suppress(errors.KafkaError):
                    self._bounded(self._producer.abort_transaction)
                raise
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
            raise TransportError(f"Kafka did not end a transaction within {self._patience_s:g} s") from None

    def close(self) -> None:
        # The client flushes before it closes, and stays open if that fails. What is unsent now is abandoned anyway.
        self._producer.flush = lambda _: None
        self._producer.close(_CLOSE_S)
