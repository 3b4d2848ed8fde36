"""A worker's partitions as sources: how far each has forwarded, and holding back one that runs ahead."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from metercast.consumers.worker.partitions import Partitions
from metercast.consumers.worker.routing.inbox import GRACE_S, Inbox
from metercast.consumers.worker.routing.mail import Mark
from metercast.stream.transport.interface import Client

LOOK_S = 0.5  # between looks at a source's end
LAST_MESSAGES = 5  # The oldest of so many shows how far a source has come, so that no single wild timestamp does.
MOST_AHEAD = 40_000  # A source is paused while so many of its messages wait in this worker.


class _End(NamedTuple):
    offset: int
    seen_at: float


class Sources:
    """It runs ahead of what is committed, so it must be dropped when a transaction fails."""

    def __init__(self, client: Client, partitions: Partitions, topic: str) -> None:
        self._client = client
        self._partitions = partitions
        self._topic = topic
        self._marks: dict[int, Mark] = defaultdict(Mark)
        self._reported: dict[int, Mark] = {}
        self._ends: dict[int, _End] = {}  # that have not been reached yet
        self._paused: set[int] = set()
        self._looked_at = 0.0

    def forwarded(self, source: int, timestamps: Sequence[int]) -> None:
        # More messages may follow in the same millisecond.
        self._marks[source] = self._marks[source]._replace(passed_ms=max(min(timestamps[-LAST_MESSAGES:]) - 1, 0))

    def new_marks(self, sources: Iterable[int], asked_at: float, now: float) -> dict[int, Mark]:
        """Return the marks that have moved. Everything that was polled must have been committed."""
        if now >= self._looked_at + LOOK_S:
            self._look_at_ends([source for source in sources if self._owes_an_answer(source, asked_at)], now)
        for source, end in list(self._ends.items()):
            if self._partitions.position(source) >= end.offset:
                self._marks[source] = self._marks[source]._replace(emptied_at=self._ends.pop(source).seen_at)
        moved = {source: mark for source, mark in self._marks.items() if mark != self._reported.get(source)}
        self._reported |= moved
        return moved

    def pace(self, inboxes: Mapping[int, Inbox]) -> None:
        """Pause the sources that are far ahead of the others, and resume the rest. Each inbox's home is a source."""
        for source in inboxes:
            is_ahead = sum(inbox.waiting_counts[source] for inbox in inboxes.values()) >= MOST_AHEAD
            if is_ahead:
                times = [time for inbox in inboxes.values() for time in inbox.waiting_span_ms(source)]
                # More may follow in its last millisecond. But if all that waits has that one, it would wait for itself.
                self._marks[source] = self._marks[source]._replace(passed_ms=max(max(times) - 1, min(times)))
            if is_ahead and source not in self._paused:
                self._partitions.pause(source)
                self._paused.add(source)
            if not is_ahead and source in self._paused:
                self._partitions.resume(source)
                self._paused.remove(source)

    def _owes_an_answer(self, source: int, asked_at: float) -> bool:
        return source not in self._ends and self._marks[source].emptied_at - GRACE_S < asked_at

    def _look_at_ends(self, sources: list[int], now: float) -> None:
        self._looked_at = now
        # A producer's open transaction cannot be read, and must not hold the others up.
        for source, span in self._client.offsets(self._topic, sources, readable=True).items():
            self._ends[source] = _End(span.stop, now)
