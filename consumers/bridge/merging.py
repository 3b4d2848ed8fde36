"""Merging a source topic's partitions by the stamps of their readings.

An unkeyed source spreads a meter over its partitions. Without a merge, a backlog would be passed on partition by
partition, and most of it would come too late.
"""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import itemgetter
from statistics import median_low
from typing import NamedTuple

from metercast.consumers.bridge.translation import Translated

_RECENT_STAMPS = 9  # Their median is how far a partition has been read, so no single wild stamp holds anything up.
_AFTER_ALL = "~"  # This sorts after every stamp.


class _Waiting(NamedTuple):
    stamp: str | None  # of its newest reading, in UTC, so that text sorts by time; None for a rejected message
    offset: int
    translated: Translated
    size: int  # of the source message


class Merger:
    """Holds each partition's messages until no unread message is likely to precede them."""

    def __init__(self, partitions: Iterable[int]) -> None:
        self._buffers: dict[int, list[_Waiting]] = {partition: [] for partition in partitions}

    def add(self, partition: int, offset: int, translated: Translated, size: int) -> None:
        stamp = max((reading.timestamp for reading in translated.readings), default=None)
        self._buffers[partition].append(_Waiting(stamp, offset, translated, size))

    def holds_less(self, partition: int, count: float, size: float) -> bool:
        """True if the partition's waiting messages are below both this count and this size."""
        buffer = self._buffers[partition]
        return len(buffer) < count and sum(message.size for message in buffer) < size

    def first_waiting_offsets(self) -> dict[int, int]:
        """Return the offset of the first waiting message of each partition that has any."""
        return {partition: buffer[0].offset for partition, buffer in self._buffers.items() if buffer}

    def take_due(self, unfinished: Sequence[int]) -> list[Translated]:
        """Remove the messages that are due, and return them in order of time.

        `unfinished` are the partitions that have unread messages. Within a partition the order stays, since a later
        message may correct an earlier one.
        """
        cutoff = min((_read_up_to(self._buffers[partition]) for partition in unfinished), default=_AFTER_ALL)
        due: list[tuple[str, Translated]] = []
        for buffer in self._buffers.values():
            count = _count_due(buffer, cutoff)
            taken = buffer[:count]
            del buffer[:count]
            due += zip(_earliest_stamps_from(taken), (message.translated for message in taken), strict=True)
        due.sort(key=itemgetter(0))
        return [translated for _, translated in due]


def _read_up_to(buffer: list[_Waiting]) -> str:
    """Return the time that a partition has been read up to. One without any stamp holds nothing up."""
    recent = [message.stamp for message in buffer if message.stamp][-_RECENT_STAMPS:]
    return median_low(recent) if recent else _AFTER_ALL


def _count_due(buffer: list[_Waiting], cutoff: str) -> int:
    """Count the messages up to the last that is not after the cutoff, or all, if only rejected ones would be left."""
    count = sum(stamp <= cutoff for stamp in _earliest_stamps_from(buffer))
    leaves_readings = any(message.stamp for message in buffer[count:])
    return count if leaves_readings else len(buffer)


def _earliest_stamps_from(messages: list[_Waiting]) -> list[str]:
    """Return each message's stamp, or a later message's if that is earlier. So 3, 1, 4 gives 1, 1, 4."""
    backwards = accumulate((message.stamp or _AFTER_ALL for message in reversed(messages)), min)
    return list(backwards)[::-1]
