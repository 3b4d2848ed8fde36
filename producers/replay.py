"""Recorded readings onto the readings topic."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from metercast.producers.keyed import keyed_messages, readings_partitioner
from metercast.producers.records import messages_table
from metercast.stream.arrays import Flags
from metercast.stream.calendar import HOUR
from metercast.stream.readings import Readings
from metercast.stream.transport.interface import Client, Outgoing
from metercast.stream.transport.settings import TopicSettings

MOST_BUNDLED = 2000  # This covers two weeks of quarter-hours, and stays below the megabyte that brokers take.


def replay(batches: Iterable[Readings], client: Client, topics: TopicSettings, speed: float | None) -> None:
    """Publish readings at `speed` seconds of data per second, or without it as fast as the broker takes them."""
    if speed:
        batches = paced(batches, speed)
    partitioner = readings_partitioner(client, topics)
    bundles = Bundles(topics.readings)
    with closing(client.producer()) as producer:
        for readings in batches:
            messages = keyed_messages(messages_table(readings), topics.readings, partitioner)
            producer.send([bundles.of(messages, readings.rows["ends_message"])])
        if bundles.waiting:
            producer.send([bundles.rest()])


class Bundles:
    """Sends each reading that must not trigger a forecast in one array with its meter's next that may."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self.waiting: dict[tuple[int, bytes | None], list[bytes]] = {}  # by partition and key

    def of(self, messages: Outgoing, ends_message: Flags) -> Outgoing:
        if not self.waiting and ends_message.all():
            return messages
        ready = []
        places = zip(messages.partitions, messages.keys, strict=True)
        for place, value, is_end in zip(places, messages.values, ends_message.tolist(), strict=True):
            self.waiting.setdefault(place, []).append(value or b"")
            if is_end or len(self.waiting[place]) == MOST_BUNDLED:
                ready.append((place, self.waiting.pop(place)))
        return self._joined(ready)

    def rest(self) -> Outgoing:
        return self._joined(list(self.waiting.items()))

    def _joined(self, bundles: list[tuple[tuple[int, bytes | None], list[bytes]]]) -> Outgoing:
        return Outgoing(
            self._topic,
            partitions=[partition for (partition, _), _ in bundles],
            keys=[key for (_, key), _ in bundles],
            values=[values[0] if len(values) == 1 else b"[%s]" % b",".join(values) for _, values in bundles],
        )


def paced(batches: Iterable[Readings], speed: float) -> Iterator[Readings]:
    """Yield the readings of each stamp when it is due, at `speed` seconds of data per second."""
    due = time.monotonic()
    previous_start = None
    for readings in batches:
        stamp_changes = np.flatnonzero(np.diff(readings.rows["start"])) + 1
        for rows in np.split(readings.rows, stamp_changes):
            start = int(rows["start"][0])
            if previous_start is not None:
                # No wait is longer than an hour of data, or one wild stamp would stall the replay for years.
                due += min(start - previous_start, HOUR) / speed
            previous_start = start
            time.sleep(max(0, due - time.monotonic()))
            yield Readings(readings.meter_ids, rows)


def as_they_end(batches: Iterable[Readings]) -> Iterator[Readings]:
    """Yield each reading once its interval is over on the wall clock, as a real meter would send it."""
    for readings in batches:
        waiting = readings.rows
        while len(waiting):
            is_over = waiting["start"] + waiting["interval_s"] <= time.time()
            if is_over.any():
                yield Readings(readings.meter_ids, waiting[is_over])
            waiting = waiting[~is_over]
            if len(waiting):
                time.sleep(1)
