"""What one home has been sent through the detour, and which of it is due.

A message is due once no source can still forward one that was written before it. Each source's messages are served in
their order, so a cursor for each source says what is done, and the rest can be read again after a restart.
"""

from bisect import bisect_right
from collections import defaultdict, deque
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from metercast.consumers.worker.routing.mail import Bundle, Erasure, Letters, Mail, Mark, Marks
from metercast.consumers.worker.routing.ordering import serving_order
from metercast.producers.publisher import Rejection
from metercast.stream.arrays import Ints
from metercast.stream.state.detour import Cursor, Detour
from metercast.stream.transport.interface import Messages

GRACE_S = 1.5  # A producer may hold one partition's batch back for a second, while it sends later ones to others.
SILENCE_S = 120  # A source that has been silent for this long holds nothing up for longer.
AHEAD_S = 3600  # A Kafka timestamp that is further in the future says nothing about the order.
MOST_AT_ONE_TIME = 10_000  # Up to so many messages with one timestamp are served together, whatever the limit.
EVERYTHING = 2**62  # as a timestamp


class Delivery(NamedTuple):
    """Messages for a home, in the order to serve them."""

    letters: Letters
    sources: list[int]

    @property
    def numbered(self) -> Messages:
        """The messages with their indices for offsets, since their own belong to several partitions."""
        return self.letters.messages._replace(offsets=range(len(self.sources)))

    def traced(self, rejection: Rejection) -> Rejection:
        """Return the rejection of a numbered message, with the place where that lies in the readings topic."""
        index = rejection.offset
        return rejection._replace(partition=self.sources[index], offset=self.letters.offsets[index])


@dataclass
class _Waiting:
    """A bundle that has not been served to its end."""

    offset: int  # in the detour topic
    bundle: Bundle
    times: Ints  # of the messages that are left; never falling, within their source
    served: int


class Inbox:
    """It runs ahead of what is committed, so it must be dropped when a transaction fails."""

    def __init__(self, stored: Detour, sources: int, now: float) -> None:
        self.position = stored.next_offset  # of the next record to read
        self.waiting_counts = np.zeros(sources, int)  # of messages, by source
        self.waiting_bytes = 0
        self.expects_mail = bool(stored.stray_at)  # Only then is the position kept up to date in the state.
        self._status = stored
        self._cursors = dict(stored.cursors)
        self._waiting: dict[int, deque[_Waiting]] = defaultdict(deque)  # by source
        self._erasures: list[tuple[int, Erasure]] = []  # with their offsets
        self._marks = [Mark()] * sources
        self._heard_at = [now] * sources
        self._opened_at = now

    def add(self, offset: int, mail: Mail, now: float) -> None:
        """Take the next record of the home's partition of the detour topic."""
        match mail:
            case Bundle() if mail.source < len(self._marks):
                self._add_bundle(offset, mail)
            case Marks():
                for source in mail.by_source.keys() & range(len(self._marks)):
                    self._marks[source] = mail.by_source[source]
                    self._heard_at[source] = now
            case Erasure() if offset >= self._status.erased_until:
                self._erasures.append((offset, mail))

    def status(self) -> Detour:
        """Return the status that goes with what has been taken."""
        needed = [waiting.offset for waiting in self._firsts()] + [offset for offset, _ in self._erasures]
        next_offset = min(needed, default=self.position)
        cursors = {source: cursor for source, cursor in self._cursors.items() if cursor.offset >= next_offset}
        return replace(self._status, next_offset=next_offset, cursors=cursors)

    def first_waiting_offsets(self) -> dict[int, int]:
        """Return, by source, the offset in the readings topic of the first message that has not been served."""
        return {first.bundle.source: first.bundle.letters.offsets[first.served] for first in self._firsts()}

    def newest_waiting_ms(self, source: int) -> int:
        queue = self._waiting[source]
        return int(queue[-1].times[-1]) if queue else 0

    def is_behind(self, now: float, by_s: float) -> bool:
        """True until every source has forwarded its backlog, and while a message has waited for so long."""
        has_heard_all = min(self._emptied_at(now)) >= self._opened_at
        return not has_heard_all or any(waiting.bundle.sent_at < now - by_s for waiting in self._firsts())

    def due_until(self, now: float, trusts_timestamps: bool) -> int:
        """Return the Kafka timestamp up to which every source has forwarded all that it will.

        A source that was emptied well after a bundle was sent has nothing older than that bundle. One that is reading
        a backlog can only show the timestamp that it has reached.
        """
        bundles = sorted((waiting.bundle.sent_at, int(waiting.times[-1])) for waiting in chain(*self._waiting.values()))
        sent_at = [sent_at for sent_at, _ in bundles]
        newest_ms = [-1, *accumulate((newest for _, newest in bundles), max)]  # among so many of the first bundles
        reached = [newest_ms[bisect_right(sent_at, emptied_at - GRACE_S)] for emptied_at in self._emptied_at(now)]
        if trusts_timestamps:
            reached = [max(settled_ms, mark.passed_ms) for settled_ms, mark in zip(reached, self._marks, strict=True)]
        return min(reached)

    def take(self, until_ms: int, limit: int) -> Delivery | None:
        """Remove the oldest messages up to this timestamp, about `limit` at most. Return None if there is none."""
        counts = self._counts_to_take(until_ms, limit)
        parts = [part for source, count in counts.items() for part in self._take_from(source, count)]
        if not parts:
            return None
        letters = Letters._make(list(chain(*column)) for column in zip(*parts, strict=True))
        sources = np.repeat(list(counts), list(counts.values()))
        order = serving_order(letters, sources)
        return Delivery(letters.take(order.tolist()), sources[order].tolist())

    def take_erasures(self, purge_before: int, overtaking: bool = False) -> list[str] | None:
        """Remove the requests that no message waits before, or all. Return their meters, or None if there is none.

        Earlier erasures must have been purged. `purge_before` is the number of the next state record.
        """
        waiting_from = min((waiting.offset for waiting in self._firsts()), default=self.position)
        due = [(offset, erasure) for offset, erasure in self._erasures if overtaking or offset < waiting_from]
        if not due:
            return None
        del self._erasures[: len(due)]
        last_offset, _ = due[-1]
        self._status = replace(
            self._status,
            purged_until=self._status.erased_until,
            erased_until=last_offset + 1,
            purge_before=purge_before,
        )
        return list({meter_id: None for _, erasure in due for meter_id in erasure.meter_ids})

    def _add_bundle(self, offset: int, bundle: Bundle) -> None:
        cursor = self._cursors.get(bundle.source, Cursor(0, 0))
        served = cursor.served if offset == cursor.offset else 0
        timestamps = bundle.timestamps[served:]
        if offset < cursor.offset or len(timestamps) == 0:
            return
        believed = np.where(timestamps > (bundle.sent_at + AHEAD_S) * 1000, 0, timestamps)
        times = np.maximum.accumulate(believed.clip(min=self.newest_waiting_ms(bundle.source)))
        self._waiting[bundle.source].append(_Waiting(offset, bundle, times, served))
        self.waiting_counts[bundle.source] += len(times)
        self.waiting_bytes += _size(bundle)

    def _firsts(self) -> list[_Waiting]:
        return [queue[0] for queue in self._waiting.values() if queue]

    def _emptied_at(self, now: float) -> list[float]:
        silent_since = now - SILENCE_S
        marks = zip(self._marks, self._heard_at, strict=True)
        return [silent_since if heard_at < silent_since else mark.emptied_at for mark, heard_at in marks]

    def _counts_to_take(self, until_ms: int, limit: int) -> dict[int, int]:
        """Return how many messages to take from each source. Those of one timestamp go together if they can."""
        most = max(limit, MOST_AT_ONE_TIME)
        fronts = {source: self._front(source, until_ms, most) for source in self._waiting}
        times = np.concatenate([np.zeros(0, int), *fronts.values()])
        if len(times) > limit:
            until_ms = np.partition(times, limit - 1)[limit - 1]
        room = most - int((times < until_ms).sum())
        counts = {}
        for source, front in fronts.items():
            earlier = int((front < until_ms).sum())
            at_the_end = min(int((front == until_ms).sum()), room)
            room -= at_the_end
            counts[source] = earlier + at_the_end
        return counts

    def _front(self, source: int, until_ms: int, most: int) -> Ints:
        """Return the times of a source's first bundles: enough to reach `until_ms`, or to hold `most` messages."""
        front = [np.zeros(0, int)]
        count = 0
        for waiting in self._waiting[source]:
            if waiting.times[0] > until_ms or count >= most:
                break
            front.append(waiting.times[waiting.times <= until_ms])
            count += len(waiting.times)
        return np.concatenate(front)

    def _take_from(self, source: int, count: int) -> list[Letters]:
        queue = self._waiting[source]
        self.waiting_counts[source] -= count
        parts = []
        while count:
            waiting = queue[0]
            taken = min(count, len(waiting.times))
            parts.append(waiting.bundle.letters.cut(slice(waiting.served, waiting.served + taken)))
            waiting.served += taken
            waiting.times = waiting.times[taken:]
            self._cursors[source] = Cursor(waiting.offset, waiting.served)
            count -= taken
            if len(waiting.times) == 0:
                self.waiting_bytes -= _size(queue.popleft().bundle)
        return parts


def _size(bundle: Bundle) -> int:
    return len(bundle.packed_letters) + 2 * len(bundle.packed_timestamps)
