"""What one home has been sent through the detour, and which of it is due.

A message is due once no source can still forward one that was written before it. Each source's messages are served in
their order, so a cursor for each source says what is done, and the rest can be read again after a restart.
"""

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from metercast.consumers.worker.routing.mail import Assembly, Bundle, Erasure, Letters, Mail, Mark, Marks, Piece
from metercast.consumers.worker.routing.ordering import serving_order
from metercast.producers.rejections import Rejection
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


class _Front(NamedTuple):
    """The first messages that wait from one source."""

    times: Ints
    sizes: Ints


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
        self._assembly = Assembly()
        self._erasures: list[tuple[int, Erasure]] = []  # with their offsets
        self._marks = [Mark()] * sources
        self._heard_at = [now] * sources
        self._opened_at = now

    def add(self, offset: int, mail: Mail, now: float) -> Mail | None:
        """Take the next record of the home's partition of the detour topic, and return the mail that it completes."""
        match mail:
            case Piece():
                first_offset, whole = self._assembly.add(offset, mail)
                return whole and self.add(first_offset, whole, now)
            case Bundle() if mail.source < len(self._marks):
                self._add_bundle(offset, mail)
            case Marks():
                for source in mail.by_source.keys() & range(len(self._marks)):
                    self._marks[source] = mail.by_source[source]
                    self._heard_at[source] = now
            case Erasure() if offset >= self._status.erased_until:
                self._erasures.append((offset, mail))
        return mail

    def status(self) -> Detour:
        """Return the status that goes with what has been taken."""
        next_offset = min([self._waiting_from(), *(offset for offset, _ in self._erasures)])
        cursors = {source: cursor for source, cursor in self._cursors.items() if cursor.offset >= next_offset}
        return replace(self._status, next_offset=next_offset, cursors=cursors)

    def first_waiting_offsets(self) -> dict[int, int]:
        """Return, by source, the offset in the readings topic of the first message that has not been served."""
        return {first.bundle.source: first.bundle.letters.offsets[first.served] for first in self._firsts()}

    def waiting_span_ms(self, source: int) -> list[int]:
        """Return the times of a source's oldest and newest waiting message, or nothing if none waits."""
        queue = self._waiting[source]
        return [int(queue[0].times[0]), int(queue[-1].times[-1])] if queue else []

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

    def take(self, until_ms: int, limit: int, most_bytes: int) -> Delivery | None:
        """Remove the oldest messages up to this timestamp, or return None if there is none.

        They are about `limit` at most, and no more than fit `most_bytes`, unless one alone is larger.
        """
        counts = self._counts_to_take(until_ms, limit, most_bytes)
        parts = [part for source, count in counts.items() for part in self._take_from(source, count)]
        if not parts:
            return None
        cuts, times = zip(*parts, strict=True)
        letters = Letters._make(list(chain(*column)) for column in zip(*cuts, strict=True))
        sources = np.repeat(list(counts), list(counts.values()))
        # A timestamp that is not believed gives way to the time of the message before it.
        order = serving_order(letters, sources, np.minimum(letters.timestamps, np.concatenate(times)))
        return Delivery(letters.take(order.tolist()), sources[order].tolist())

    def take_erasures(self, purge_before: int, overtaking: bool = False) -> list[str] | None:
        """Remove the requests that no message waits before, or all. Return their meters, or None if there is none.

        Earlier erasures must have been purged. `purge_before` is the number of the next state record.
        """
        waiting_from = self._waiting_from()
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
        times = np.maximum.accumulate(believed.clip(min=max(self.waiting_span_ms(bundle.source), default=0)))
        self._waiting[bundle.source].append(_Waiting(offset, bundle, times, served))
        self.waiting_counts[bundle.source] += len(times)
        self.waiting_bytes += _size(bundle)

    def _firsts(self) -> list[_Waiting]:
        return [queue[0] for queue in self._waiting.values() if queue]

    def _waiting_from(self) -> int:
        """Return the offset of the first bundle that has not been served to its end."""
        return min([self.position, *self._assembly.offsets, *(waiting.offset for waiting in self._firsts())])

    def _emptied_at(self, now: float) -> list[float]:
        silent_since = now - SILENCE_S
        marks = zip(self._marks, self._heard_at, strict=True)
        return [silent_since if heard_at < silent_since else mark.emptied_at for mark, heard_at in marks]

    def _counts_to_take(self, until_ms: int, limit: int, most_bytes: int) -> dict[int, int]:
        """Return how many messages to take from each source. Those of one timestamp go together if they can."""
        most = max(limit, MOST_AT_ONE_TIME)
        fronts = {source: self._front(source, until_ms, most) for source in self._waiting}
        times, sizes = _joined(list(fronts.values()))
        sources = np.repeat(list(fronts), [len(front.times) for front in fronts.values()])
        oldest = np.argsort(times, kind="stable")[:most]
        if len(oldest) > limit:
            oldest = oldest[times[oldest] <= times[oldest[limit - 1]]]
        fitting = int(sizes[oldest].cumsum().searchsorted(most_bytes, "right"))
        return dict(Counter(np.sort(sources[oldest[: max(fitting, 1)]]).tolist()))

    def _front(self, source: int, until_ms: int, most: int) -> _Front:
        """Return the messages of a source's first bundles: enough to reach `until_ms`, or to be `most`."""
        parts = []
        count = 0
        for waiting in self._waiting[source]:
            if waiting.times[0] > until_ms or count >= most:
                break
            is_due = waiting.times <= until_ms
            parts.append(_Front(waiting.times[is_due], waiting.bundle.sizes[waiting.served :][is_due]))
            count += len(waiting.times)
        return _joined(parts)

    def _take_from(self, source: int, count: int) -> list[tuple[Letters, Ints]]:
        """Remove so many of a source's messages, and return each bundle's share with its times."""
        queue = self._waiting[source]
        self.waiting_counts[source] -= count
        parts = []
        while count:
            waiting = queue[0]
            taken = min(count, len(waiting.times))
            letters = waiting.bundle.letters.cut(slice(waiting.served, waiting.served + taken))
            parts.append((letters, waiting.times[:taken]))
            waiting.served += taken
            waiting.times = waiting.times[taken:]
            self._cursors[source] = Cursor(waiting.offset, waiting.served)
            count -= taken
            if len(waiting.times) == 0:
                self.waiting_bytes -= _size(queue.popleft().bundle)
        return parts


def _joined(fronts: list[_Front]) -> _Front:
    nothing = _Front(np.zeros(0, int), np.zeros(0, int))
    return _Front._make(map(np.concatenate, zip(nothing, *fronts, strict=True)))


def _size(bundle: Bundle) -> int:
    return bundle.packed_bytes + len(bundle.packed_timestamps)  # The second is for the times.
