"""Reading with kafka-python: as a member of the group, or given spans of offsets."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

from kafka import ConsumerRebalanceListener, KafkaConsumer, errors
from kafka.structs import MemberState, TopicPartition

from metercast.stream.transport.interface import REBALANCING, Messages, Poll, TransportError
from metercast.stream.transport.kafka_python.connection import CLOSE_S, Connection
from metercast.stream.transport.kafka_python.headers import accept_any_header
from metercast.stream.transport.settings import milliseconds

_REBALANCE_POLL_MS = 1000  # shorter polls can abandon each attempt to join, for ever
_SPAN_POLL_MS = 20

accept_any_header()


class Subscription(ConsumerRebalanceListener):  # type: ignore[misc]
    """A member of the group. Its listeners run on the client's I/O thread, where a request would fail."""

    def __init__(self, connection: Connection, topic: str, max_messages: int) -> None:
        self._connection = connection
        self._consumer = connection.open(
            KafkaConsumer,
            group_id=connection.settings.group_id,
            session_timeout_ms=milliseconds(connection.settings.session_timeout),
            max_poll_interval_ms=milliseconds(connection.settings.poll_timeout),
            max_poll_records=max_messages,
            auto_offset_reset="none",  # a reset would jump over lost input without a word
        )
        self._topic = topic
        # The I/O thread writes only the first count, and `poll` only the second.
        self._assignments = 0
        self._reported_assignments = 0
        self._assigned_generation: int | None = None
        self._consumer.subscribe([topic], listener=self)
        self._look_up_topic()

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        """Do nothing, since the next poll sees that there is no membership."""

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        for place in assigned:
            self._consumer.seek(place, 0)  # without some position, a partition with no committed offset raises
        self._assignments += 1
        self._assigned_generation = self._consumer.group_metadata().generation_id

    def poll(self, timeout_s: float) -> Poll:
        with self._connection.translated(f"reading {self._topic}"):
            has_joined = self._membership() is not None
            polled = self._consumer.poll(timeout_s * 1000 if has_joined else _REBALANCE_POLL_MS)
        membership = self._membership()
        assignments = self._assignments
        if membership is None:
            return REBALANCING  # what was polled comes again, since the next assignment starts from a seek
        if assignments != self._reported_assignments:
            self._reported_assignments = assignments
            return Poll({}, membership, frozenset(place.partition for place in self._consumer.assignment()))
        messages = {place.partition: _columns(records) for place, records in polled.items()}
        return Poll(messages, membership, None)

    def resume(self, partition: int, offset: int) -> None:
        place = TopicPartition(self._topic, partition)
        with self._connection.translated(f"resuming {self._topic}"):
            self._consumer.seek(place, offset)
            self._consumer.resume(place)

    def pause(self, partition: int) -> None:
        with self._connection.translated(f"pausing {self._topic}"):
            self._consumer.pause(TopicPartition(self._topic, partition))

    def position(self, partition: int) -> int:
        with self._connection.translated("asking for the consumer's position"):
            position = self._consumer.position(TopicPartition(self._topic, partition), _REBALANCE_POLL_MS)
        if position is None:
            raise TransportError(f"Kafka gave no position for partition {partition} of {self._topic}")
        return int(position)

    def close(self) -> None:
        close_consumer(self._consumer)

    def _look_up_topic(self) -> None:
        """A leader that joins before it knows the topic assigns no partition, which would pass for having no work."""
        timeout_ms = milliseconds(self._connection.settings.timeout)
        try:
            with self._connection.translated(f"looking up {self._topic}"):
                self._consumer.beginning_offsets([TopicPartition(self._topic, 0)], timeout_ms)
        except TransportError:
            self.close()
            raise

    def _membership(self) -> object | None:
        metadata = self._consumer.group_metadata()
        # The client calls a new generation stable just before it reports that generation's partitions.
        has_assignment = metadata.generation_id == self._assigned_generation
        # After a missed poll the generation is -1, which the broker would accept without fencing.
        is_member = metadata.state == MemberState.STABLE and metadata.generation_id > 0
        return metadata if is_member and has_assignment else None


def read_spans(
    consumer: KafkaConsumer, topic: str, spans: Mapping[int, range], patience_s: float
) -> Iterator[tuple[int, Messages]]:
    """Yield the committed messages of each partition's span."""
    unfinished = [TopicPartition(topic, partition) for partition, span in spans.items() if span]
    consumer.assign(unfinished)
    for place in unfinished:
        consumer.seek(place, spans[place.partition].start)
    consumer.resume(*unfinished)
    progress_at = time.monotonic()
    while unfinished:
        for place, records in consumer.poll(_SPAN_POLL_MS).items():
            end = spans[place.partition].stop
            yield place.partition, _columns([record for record in records if record.offset < end])
            progress_at = time.monotonic()
        # Markers and aborted messages are never delivered, so only the position shows the end.
        finished = [place for place in unfinished if consumer.position(place) >= spans[place.partition].stop]
        for place in finished:
            consumer.pause(place)
            unfinished.remove(place)
        if time.monotonic() - progress_at > patience_s:
            raise TransportError(f"Kafka sent nothing from {topic} for {patience_s:g} s")


def close_consumer(consumer: KafkaConsumer) -> None:
    with suppress(errors.KafkaError):
        consumer.close(timeout_ms=CLOSE_S * 1000)


def _columns(records: Sequence[Any]) -> Messages:
    return Messages._make(list(map(attrgetter(name), records)) for name in ("key", "value", "offset", "timestamp"))
