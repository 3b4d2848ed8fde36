"""One unit of work: change meters in memory, then commit forecasts, state and offsets, or take the change back."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from metercast.consumers.messages.decoder import NO_KEY, Decoded, Decoder
from metercast.consumers.settings import LimitSettings
from metercast.consumers.worker.partitions import Partitions
from metercast.consumers.worker.placement import Placement
from metercast.producers.publisher import Publisher, Rejection
from metercast.stream.calendar import DAY, HOUR
from metercast.stream.engine import Engine, Step
from metercast.stream.ingest.apply import Receipt
from metercast.stream.readings import REJECTIONS, Outcome
from metercast.stream.state.changes import Changes
from metercast.stream.transport.interface import Commit, Messages, Subscription

SLICE_METERS = 10_000  # swept or expired in one transaction, so that polls go on between them


class Committed(NamedTuple):
    step: Step
    rejections: Sequence[Rejection] = ()
    seconds: Mapping[str, float] = {}  # by stage
    expired: int = 0
    messages: int = 0
    oldest_message_at: float = 0


class Transactor:
    def __init__(
        self,
        engine: Engine,
        limits: LimitSettings,
        placement: Placement,
        partitions: Partitions,
        subscription: Subscription,
        publisher: Publisher,
    ) -> None:
        self._engine = engine
        self._limits = limits
        self._placement = placement
        self._partitions = partitions
        self._subscription = subscription
        self._publisher = publisher
        self._decoder = Decoder(engine.settings, placement.checks_keys)

    def process(self, polled: Mapping[int, Messages], membership: object, now: float) -> Committed:
        began = time.perf_counter()
        journals = self._partitions.serving
        rejections: list[Rejection] = []
        with self._changing() as changes:
            decoded = {}
            for partition, messages in polled.items():
                decoded[partition] = batch = self._decode(partition, messages)
                changes[partition] = change = Changes(journals[partition].store, batch.readings.meter_ids)
                self._placement.check(partition, map(change.store.ids.__getitem__, change.renamed_rows))
                change.store.meters["seen_day"][change.rows] = now // (DAY * HOUR)
                rejections += batch.rejections
            self._placement.keyless += sum(rejection.reason == NO_KEY for rejection in rejections)
            self.check_keyed()
            stepping = time.perf_counter()
            step = self._engine.step(
                (journals[partition].store, batch.readings) for partition, batch in decoded.items()
            )
            committing = time.perf_counter()
            for (partition, batch), receipt in zip(decoded.items(), step.receipts, strict=True):
                rejections += _refused(partition, batch, receipt)
            self._commit(step, rejections, changes, membership)
        seconds = {
            "decode": stepping - began,
            "step": committing - stepping,
            "commit": time.perf_counter() - committing,
        }
        return Committed(step, rejections, seconds)

    def check_keyed(self) -> None:
        if not (self._partitions.meters or self._partitions.restoring):
            self._placement.check_keyed()

    def sweep(self, partition: int, membership: object, now: float) -> Committed | None:
        """A slice of the partition's meters that are behind, if it is time and it has any."""
        store = self._partitions.serving[partition].store
        settings = self._engine.settings
        due = self._engine.due(store, now).take(slice(min(settings.batch_size, SLICE_METERS // settings.horizon)))
        if not len(due.rows):
            return None
        with self._changing() as changes:
            changes[partition] = Changes(store, [store.ids[row] for row in due.rows.tolist()])
            self._commit(step := self._engine.sweep(store, due, now), [], changes, membership)
        return Committed(step)

    def expire(self, partition: int, membership: object, now: float) -> Committed | None:
        """A slice of the partition's idle meters, if it has any."""
        store = self._partitions.serving[partition].store
        today = int(now // (DAY * HOUR))
        seen = store.meters["seen_day"]
        rows = store.used_rows
        rows = rows[seen[rows] < today - self._limits.idle_for.days][:SLICE_METERS]
        if not len(rows):
            return None
        with self._changing() as changes:
            changes[partition] = Changes(store, [store.ids[row] for row in rows.tolist()])
            idle = rows[seen[rows] > 0]
            seen[rows] = today  # for a meter from format 1, which kept no day, the count starts now
            changes[partition].erase(idle)
            self._commit(Step(), [], changes, membership)
        return Committed(Step(), expired=len(idle))

    def _decode(self, partition: int, messages: Messages) -> Decoded:
        journal = self._partitions.serving[partition]
        messages, moved = self._placement.without_moved(partition, messages, journal.ledger.status.moved_until)
        batch = self._decoder.decode(partition, messages)
        meter_ids = batch.readings.meter_ids
        room = max(self._limits.meters - self._partitions.meters, 0)
        if len(surplus := np.flatnonzero(journal.store.find(meter_ids) < 0)[room:]):
            detail = f"the worker already has {self._limits.meters:,} meters; add workers, or raise limits.meters"
            refused = np.unique(batch.sources[np.isin(batch.readings.rows["meter"], surplus)]).tolist()
            moved += [Rejection.of(partition, messages, index, "too_many_meters", detail) for index in refused]
            batch = self._decoder.decode(partition, messages.take(sorted({*range(len(messages.keys))} - {*refused})))
        return batch._replace(rejections=moved + batch.rejections)

    @contextmanager
    def _changing(self) -> Iterator[dict[int, Changes]]:
        """Whether a failed commit went through is for the group's offsets to say, so memory goes back either way."""
        changes: dict[int, Changes] = {}
        try:
            yield changes
        except Exception:
            for change in changes.values():
                change.undo()
            raise

    def _commit(self, step: Step, rejections: list[Rejection], changes: dict[int, Changes], membership: object) -> None:
        journals = self._partitions.serving
        state = {}
        ledgers = {}
        offsets = {}
        for partition, change in changes.items():
            journal = journals[partition]
            offset = self._subscription.position(partition)
            state[partition], ledgers[partition] = journal.record(change, offset)
            offsets[partition] = Commit(offset, journal.note(ledgers[partition]))
        self._publisher.commit(step, rejections, state, offsets, membership)
        for partition, ledger in ledgers.items():
            journals[partition].ledger = ledger


def _refused(partition: int, decoded: Decoded, receipt: Receipt) -> Iterator[Rejection]:
    """One for each message with readings that the engine refused."""
    refused = np.flatnonzero(np.isin(receipt.outcomes, list(REJECTIONS)))
    sources, firsts, counts = np.unique(decoded.sources[refused], return_index=True, return_counts=True)
    for source, first, count in zip(sources, refused[firsts], counts, strict=True):
        outcome = Outcome(receipt.outcomes[first])
        detail = REJECTIONS[outcome] + (f" ({count} readings were refused)" if count > 1 else "")
        yield Rejection.of(partition, decoded.messages, source, outcome.name.lower(), detail)
