"""Recorded readings onto the readings topic."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from producers.keyed import keyed_messages
from producers.records import readings_table
from stream.calendar import HOUR
from stream.errors import InputError
from stream.readings import Readings
from stream.transport.interface import Client
from stream.transport.partitioning import Partitioner
from stream.transport.settings import TopicSettings

SAMPLE_MESSAGES = 200  # from each partition, to tell which hash placed them
UNSENT_MESSAGES = 50_000  # the client has no back-pressure of its own


def replay(batches: Iterable[Readings], client: Client, topics: TopicSettings, speed: float | None) -> None:
    """`speed` is seconds of data per second; without it, readings go as fast as the broker takes them."""
    partitioner = _existing_partitioner(client, topics)
    with closing(client.producer()) as producer:
        for readings in _paced(batches, speed) if speed else batches:
            table = readings_table(readings)
            for first in range(0, len(table), UNSENT_MESSAGES):
                producer.send(keyed_messages(table.slice(first, UNSENT_MESSAGES), topics.readings, partitioner))


def _existing_partitioner(client: Client, topics: TopicSettings) -> Partitioner:
    """A meter's history must land in the partition where its live readings do."""
    partitioner = Partitioner(client.ensure_topic(topics.readings, topics.partitions))
    spans = client.offsets(topics.readings, range(partitioner.partitions)) if topics.check_keys else {}
    samples = {partition: span[:SAMPLE_MESSAGES] for partition, span in spans.items()}
    for partition, messages in client.read(topics.readings, samples):
        if not partitioner.explains({message.key for message in messages if message.key}, partition):
            raise InputError(
                f"no known hash explains where the keys of {topics.readings} lie, so replayed readings could miss "
                "their meter's partition; replay into a new topic"
            )
    return partitioner


def _paced(batches: Iterable[Readings], speed: float) -> Iterator[Readings]:
    due, previous = time.monotonic(), None
    for readings in batches:
        for rows in np.split(readings.rows, np.flatnonzero(np.diff(readings.rows["start"])) + 1):
            start = int(rows["start"][0])
            # No wait is longer than an hour of data, or one wild stamp would stall the replay for years.
            due, previous = due + min(start - (start if previous is None else previous), HOUR) / speed, start
            time.sleep(max(0, due - time.monotonic()))
            yield Readings(readings.meter_ids, rows)
