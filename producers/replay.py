"""Recorded readings onto the readings topic."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from metercast.producers.keyed import keyed_messages, readings_partitioner
from metercast.producers.records import messages_table
from metercast.stream.calendar import HOUR
from metercast.stream.readings import Readings
from metercast.stream.transport.interface import Client
from metercast.stream.transport.settings import TopicSettings


def replay(batches: Iterable[Readings], client: Client, topics: TopicSettings, speed: float | None) -> None:
    """Publish readings at `speed` seconds of data per second, or without it as fast as the broker takes them."""
    if speed:
        batches = paced(batches, speed)
    partitioner = readings_partitioner(client, topics)
    with closing(client.producer()) as producer:
        for readings in batches:
            producer.send([keyed_messages(messages_table(readings), topics.readings, partitioner)])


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
