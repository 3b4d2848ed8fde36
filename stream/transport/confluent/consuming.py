"""Reading with confluent-kafka: as a member of the group, or given spans of offsets."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from metercast.stream.transport.confluent.connection import Connection
from metercast.stream.transport.interface import REBALANCING, Messages, Poll, TransportError
from metercast.stream.transport.settings import milliseconds

_GENERATION = slice(7, 11)  # its bytes in the group's metadata, after "CGMDv2:"
_SPAN_POLL_MESSAGES = 500
_SPAN_POLL_S = 0.02


class Subscription:
    """A member of the group. A partition is paused by being left out of what librdkafka is told to fetch."""

    def __init__(self, connection: Connection, topic: str, max_messages: int) -> None:
        options = {
            "session.timeout.ms": milliseconds(connection.settings.session_timeout),
            "max.poll.interval.ms": milliseconds(connection.settings.poll_timeout),
            "auto.offset.reset": "error",  # a reset would jump over lost input without a word
        }
        self._connection = connection
        self._consumer = connection.open(Consumer, options)
        self._topic = topic
        self._max_messages = max_messages
        self._assignment: frozenset[int] | None = None
        self._is_assignment_new = False
        self._positions: dict[int, int] = {}  # only resumed partitions have one
        self._paused: set[int] = set()  # again, after they were resumed
        self._has_resumed = False  # or paused, since the last poll
        self._consumer.subscribe([topic], on_assign=self._on_assign, on_revoke=self._on_revoke)

    def poll(self, timeout_s: float) -> Poll:
        with self._connection.translated(f"reading {self._topic}"):
            if self._has_resumed:
                self._fetch_resumed_partitions()
            events = self._consumer.consume(self._max_messages, timeout_s)
            membership = self._consumer.consumer_group_metadata()
            polled, positions = _by_partition(events)
        if self._assignment and not self._is_assignment_new:
            self._positions.update(positions)
        # After a missed poll the generation is -1, which the broker would accept without fencing.
        if self._assignment is None or _generation(membership) <= 0:
            return REBALANCING
        if self._is_assignment_new:
            self._is_assignment_new = False
            return Poll({}, membership, self._assignment)
        return Poll(polled, membership, None)

    def resume(self, partition: int, offset: int) -> None:
        self._positions[partition] = offset
        self._paused.discard(partition)
        self._has_resumed = True

    def pause(self, partition: int) -> None:
        self._paused.add(partition)
        self._has_resumed = True

    def position(self, partition: int) -> int:
        return self._positions[partition]

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()

    def _fetch_resumed_partitions(self) -> None:
        """Assign them afresh, which is surer than librdkafka's pause and seek."""
        places = [TopicPartition(self._topic, partition, offset) for partition, offset in self._positions.items()]
        self._consumer.assign([place for place in places if place.partition not in self._paused])
        self._has_resumed = False

    def _on_assign(self, consumer: Consumer, places: list[TopicPartition]) -> None:
        self._assignment = frozenset(place.partition for place in places)
        self._is_assignment_new = True
        consumer.assign([])

    def _on_revoke(self, consumer: Consumer, _: list[TopicPartition]) -> None:
        self._assignment = None
        self._positions = {}
        self._has_resumed = False
        consumer.unassign()


def read_spans(
    consumer: Consumer, topic: str, spans: Mapping[int, range], patience_s: float
) -> Iterator[tuple[int, Messages]]:
    """Yield the committed messages of each partition's span."""
    unfinished = {partition for partition, span in spans.items() if span}
    consumer.assign([TopicPartition(topic, partition, spans[partition].start) for partition in unfinished])
    progress_at = time.monotonic()
    while unfinished:
        polled, positions = _by_partition(consumer.consume(_SPAN_POLL_MESSAGES, _SPAN_POLL_S))
        for partition, messages in polled.items():
            end = spans[partition].stop if partition in unfinished else 0
            yield partition, messages.take([index for index, offset in enumerate(messages.offsets) if offset < end])
            progress_at = time.monotonic()
        for partition, position in positions.items():
            if partition in unfinished and position >= spans[partition].stop:
                consumer.pause([TopicPartition(topic, partition)])
                unfinished.remove(partition)
        if time.monotonic() - progress_at > patience_s:
            raise TransportError(f"Kafka sent nothing from {topic} for {patience_s:g} s")
    consumer.resume(consumer.assignment())
    consumer.unassign()


def _by_partition(events: list[Message]) -> tuple[dict[int, Messages], dict[int, int]]:
    """Return each partition's messages, and the position that its events have reached.

    An event is a message, an error, or the news that a partition's end was reached. Only that news shows the
    transaction markers after the last message.
    """
    groups: dict[Any, list[Message]] = defaultdict(list)
    for partition, event in zip(map(Message.partition, events), events, strict=True):
        groups[partition].append(event)
    polled = {}
    positions = {}
    for partition, group in groups.items():
        if messages := _without_ends(group):
            polled[partition] = _columns(messages)
        positions[partition] = _position_after(group[-1])
    return polled, positions


def _without_ends(events: list[Message]) -> list[Message]:
    """Return the messages among the events, or raise the first error among them."""
    errors = list(map(Message.error, events))
    if not any(errors):
        return events
    for error in filter(None, errors):
        if error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
    return [event for event, error in zip(events, errors, strict=True) if not error]


def _columns(messages: list[Message]) -> Messages:
    keys, values, offsets = (list(map(field, messages)) for field in (Message.key, Message.value, Message.offset))
    return Messages(keys, values, offsets, [stamp_ms for _, stamp_ms in map(Message.timestamp, messages)])


def _position_after(event: Message) -> int:
    offset = event.offset() or 0  # the library gives None for an offset that it does not know
    is_end = event.error() is not None
    return offset if is_end else offset + 1


def _generation(membership: Any) -> int:
    return int.from_bytes(membership[_GENERATION], sys.byteorder, signed=True)
