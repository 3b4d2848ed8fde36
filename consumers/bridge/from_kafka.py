"""The bridge from another Kafka topic: readings and source offsets commit in one transaction.

An unkeyed source spreads a meter over its partitions. They are merged by the readings' stamps, or a backlog would be
passed on partition by partition, and most of it would come too late.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import accumulate
from statistics import median_low
from typing import NamedTuple

from metercast.consumers.bridge.translation import Outlet, Translated, Translator
from metercast.consumers.worker.restore import settled_commit, starting_offset
from metercast.stream.errors import InputError
from metercast.stream.transport.interface import Client, Commit
from metercast.stream.transport.settings import KafkaSettings

POLL_S = 0.1
SMALLEST_BUFFER = 200  # messages for each partition


class _Waiting(NamedTuple):
    stamp: str  # in UTC, so that text sorts by time
    offset: int
    translated: Translated


def bridge_kafka(
    client: Client, kafka: KafkaSettings, topic: str, translator: Translator, outlet: Outlet
) -> Iterator[Sequence[Translated] | None]:
    """Yields what each transaction passed on, which is nothing once all is read; and None while not in the group."""
    if not client.partition_count(topic):
        raise InputError(f"bridge.topic: there is no topic {topic}")
    # The subscription only holds the partitions. They are read by spans, so that none runs ahead of the others.
    with closing(client.subscribe(topic, 1)) as subscription, closing(client.transactions()) as transactions:
        positions: dict[int, int] = {}
        buffers: dict[int, list[_Waiting]] = {}
        is_idle = True
        while True:
            poll = subscription.poll(POLL_S if is_idle else 0)
            if poll.assignment is not None:
                positions = {}
                buffers = {partition: [] for partition in poll.assignment}
                for partition, span in client.offsets(topic, poll.assignment).items():
                    offset = commit.offset if (commit := settled_commit(client, kafka, topic, partition)) else None
                    positions[partition] = starting_offset(f"{topic}, partition {partition}", offset, offset, span)
            if poll.membership is None:
                yield None
                continue
            size = max(kafka.max_messages // max(len(buffers), 1), SMALLEST_BUFFER)
            available = client.offsets(topic, buffers)
            spans = {}
            for partition, span in available.items():
                start = starting_offset(f"{topic}, partition {partition}", positions[partition], None, span)
                spans[partition] = range(start, span.stop)[: size * (len(buffers[partition]) < size / 2)]
            for partition, messages in client.read(topic, spans):
                for key, value, offset in zip(*messages, strict=True):
                    translated = translator.translate(topic, partition, offset, key, value)
                    stamp = max((reading.timestamp for reading in translated.readings), default="")
                    buffers[partition].append(_Waiting(stamp, offset, translated))
            positions |= {partition: span.stop for partition, span in spans.items() if span}
            unread = [partition for partition, span in available.items() if positions[partition] < span.stop]
            due = _take_due(buffers, unread)
            if not (is_idle := not due and not any(spans.values())):
                offsets = {
                    number: Commit(rest[0].offset if rest else positions[number]) for number, rest in buffers.items()
                }
                transactions.commit(outlet.batches(due), topic, offsets, poll.membership)
            yield due if due or is_idle else None


def _take_due(buffers: dict[int, list[_Waiting]], unread: Sequence[int]) -> list[Translated]:
    """What no unread message is likely to precede, in order of time. No single wild stamp holds anything up."""
    reached = [[each.stamp for each in buffers[partition] if each.stamp][-9:] for partition in unread]
    cut = min((median_low(stamps) for stamps in reached if stamps), default="~")
    due: list[_Waiting] = []
    for buffer in buffers.values():
        lowest_after = accumulate((each.stamp or "~" for each in reversed(buffer)), min)
        count = sum(stamp <= cut or stamp == "~" == cut for stamp in lowest_after)
        count = len(buffer) if not any(each.stamp for each in buffer[count:]) else count
        # Within a partition the order stays, since a later message may correct an earlier one.
        stamps = reversed(list(accumulate((each.stamp or "~" for each in reversed(buffer[:count])), min)))
        due += [each._replace(stamp=stamp) for each, stamp in zip(buffer, stamps, strict=False)]
        del buffer[:count]
    return [each.translated for each in sorted(due, key=lambda each: each.stamp)]
