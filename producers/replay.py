"""Recorded readings onto the readings topic."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from metercast.producers.keyed import keyed_messages, readings_partitioner
from metercast.producers.records import readings_table
from metercast.stream.calendar import HOUR
from metercast.stream.readings import Readings
from metercast.stream.transport.interface import Client
from metercast.stream.transport.settings import TopicSettings


def replay(batches: Iterable[Readings], client: Client, topics: TopicSettings, speed: float | None) -> None:
    """`speed` is seconds of data per second; without it, readings go as fast as the broker takes them."""
    partitioner = readings_partitioner(client, topics)
    with closing(client.producer()) as producer:
        for readings in _paced(batches, speed) if speed else batches:
            producer.send([keyed_messages(readings_table(readings), topics.readings, partitioner)])


def _paced(batches: Iterable[Readings], speed: float) -> Iterator[Readings]:
    due = time.monotonic()
    previous = None
    for readings in batches:
        for rows in np.split(readings.rows, np.flatnonzero(np.diff(readings.rows["start"])) + 1):
            start = int(rows["start"][0])
            # No wait is longer than an hour of data, or one wild stamp would stall the replay for years.
            due = due + min(start - (start if previous is None else previous), HOUR) / speed
            previous = start
            time.sleep(max(0, due - time.monotonic()))
            yield Readings(readings.meter_ids, rows)


def as_they_end(batches: Iterable[Readings]) -> Iterator[Readings]:
    """What is already over at once, and the rest when it is."""
    for readings in batches:
        rows = readings.rows
        while len(rows):
            is_over = rows["start"] + rows["interval_s"] <= time.time()
            if is_over.any():
                yield Readings(readings.meter_ids, rows[is_over])
            rows = rows[~is_over]
            time.sleep(1 if len(rows) else 0)
