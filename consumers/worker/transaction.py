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
from metercast.stream.arrays import Ints
from metercast.stream.engine import Engine, Step
from metercast.stream.ingest.apply import Receipt
from metercast.stream.meters.expiry import idle_rows, note_seen
from metercast.stream.meters.store import NO_ROW, MeterStore
from metercast.stream.readings import REJECTIONS, Outcome
from metercast.stream.state.changes import Changes
from metercast.stream.transport.interface import Commit, Messages

SLICE_METERS = 10_000  # are swept or expired in one transaction, so that polls go on between them


class Committed(NamedTuple):
    """What one transaction did."""

    step: Step
    rejections: Sequence[Rejection] = ()
    seconds: Mapping[str, float] = {}  # by stage
    expired: int = 0  # meters
    messages: int = 0
    oldest_message_at: float = 0  # Kafka's stamp on the message that had waited longest


class Transactor:
    """Runs the three kinds of transaction: a poll's readings, a sweep and an expiry.

    `membership` is the proof, taken at the latest poll, that the partitions are this worker's. `now` is the wall clock.
    """

    def __init__(
        self, engine: Engine, limits: LimitSettings, placement: Placement, partitions: Partitions, publisher: Publisher
    ) -> None:
        self._engine = engine
        self._limits = limits
        self._placement = placement
        self._partitions = partitions
        self._publisher = publisher
        self._decoder = Decoder(engine.settings, placement.checks_keys)

    def process(self, polled: Mapping[int, Messages], membership: object, now: float) -> Committed:
        """Turn each partition's messages into forecasts, and commit those."""
        began = time.perf_counter()
        with _undone_on_failure() as changes:
            batches: dict[int, Decoded] = {}
            for partition, messages in polled.items():
                batch = self._decode(partition, messages)
                batches[partition] = batch
                changes[partition] = Changes(self._store(partition), batch.readings.meter_ids)
                self._admit_meters(partition, changes[partition], now)
            rejections = [rejection for batch in batches.values() for rejection in batch.rejections]
            self._placement.keyless_messages += sum(rejection.reason == NO_KEY for rejection in rejections)
            self.check_keyed()
            decoded = time.perf_counter()

            step = self._engine.step((self._store(partition), batch.readings) for partition, batch in batches.items())
            stepped = time.perf_counter()

            for (partition, batch), receipt in zip(batches.items(), step.receipts, strict=True):
                rejections += _refused_by_engine(partition, batch, receipt)
            self._commit(step, rejections, changes, membership)
        seconds = {"decode": decoded - began, "step": stepped - decoded, "commit": time.perf_counter() - stepped}
        return Committed(step, rejections, seconds)

    def sweep(self, partition: int, membership: object, now: float) -> Committed | None:
        """Forecast for a slice of the partition's meters that are behind. Return None if none is due."""
        store = self._store(partition)
        settings = self._engine.settings
        most_meters = min(settings.batch_size, SLICE_METERS // settings.horizon)
        due = self._engine.due(store, now).take(slice(most_meters))
        if len(due.rows) == 0:
            return None
        with _undone_on_failure() as changes:
            changes[partition] = _changes_to(store, due.rows)
            step = self._engine.sweep(store, due, now)
            self._commit(step, [], changes, membership)
        return Committed(step)

    def expire(self, partition: int, membership: object, now: float) -> Committed | None:
        """Forget a slice of the partition's idle meters. Return None if it has none."""
        store = self._store(partition)
        rows = idle_rows(store, now, self._limits.idle_for)[:SLICE_METERS]
        if len(rows) == 0:
            return None
        with _undone_on_failure() as changes:
            changes[partition] = _changes_to(store, rows)
            changes[partition].erase(rows)
            self._commit(Step(), [], changes, membership)
        return Committed(Step(), expired=len(rows))

    def check_keyed(self) -> None:
        """Stop a worker that has seen only messages without keys. Any meter that it has shows that keys do come."""
        if self._partitions.meter_count == 0 and not self._partitions.restoring:
            self._placement.check_keyed()

    def _store(self, partition: int) -> MeterStore:
        return self._partitions.serving[partition].store

    def _decode(self, partition: int, messages: Messages) -> Decoded:
        """Decode the messages, less those of meters that have moved away or for which there is no room."""
        moved_until = self._partitions.serving[partition].ledger.status.moved_until
        messages, set_aside = self._placement.without_moved(partition, messages, moved_until)
        batch = self._decoder.decode(partition, messages)
        surplus = self._surplus_messages(partition, batch)
        if surplus:
            detail = f"the worker already has {self._limits.meters:,} meters; add workers, or raise limits.meters"
            set_aside += [Rejection.of(partition, messages, index, "too_many_meters", detail) for index in surplus]
            others = sorted(set(range(len(messages.keys))).difference(surplus))
            batch = self._decoder.decode(partition, messages.take(others))
        return batch._replace(rejections=set_aside + batch.rejections)

    def _surplus_messages(self, partition: int, batch: Decoded) -> list[int]:
        """Return the indices of the messages whose new meters would take the worker past `limits.meters`."""
        room = max(self._limits.meters - self._partitions.meter_count, 0)
        new_meters = np.flatnonzero(self._store(partition).find(batch.readings.meter_ids) == NO_ROW)
        if len(new_meters) <= room:
            return []
        is_surplus = np.isin(batch.readings.rows["meter"], new_meters[room:])
        indices: list[int] = np.unique(batch.sources[is_surplus]).tolist()
        return indices

    def _admit_meters(self, partition: int, changes: Changes, now: float) -> None:
        """Check that the new meters belong in this partition, and keep all the batch's meters from expiring."""
        store = changes.store
        self._placement.check(partition, (store.ids[row] for row in changes.added_or_erased_rows))
        note_seen(store, changes.rows, now)

    def _commit(self, step: Step, rejections: list[Rejection], changes: dict[int, Changes], membership: object) -> None:
        """Publish the output, the changed state and the input's offsets together. Only then do the ledgers move on."""
        journals = self._partitions.serving
        entries = {}
        ledgers = {}
        offsets = {}
        for partition, changed in changes.items():
            journal = journals[partition]
            next_offset = self._partitions.position(partition)
            entries[partition], ledgers[partition] = journal.record(changed, next_offset)
            offsets[partition] = Commit(next_offset, journal.note(ledgers[partition]).encode())
        self._publisher.commit(step, rejections, entries, offsets, membership)
        for partition, ledger in ledgers.items():
            journals[partition].ledger = ledger


@contextmanager
def _undone_on_failure() -> Iterator[dict[int, Changes]]:
    """Give a place for each partition's changes, and take them all back if the block raises.

    A commit that failed may still have gone through. The group's offsets will say so, and cause a restore.
    """
    changes: dict[int, Changes] = {}
    try:
        yield changes
    except Exception:
        for changed in changes.values():
            changed.undo()
        raise


def _changes_to(store: MeterStore, rows: Ints) -> Changes:
    return Changes(store, [store.ids[row] for row in rows.tolist()])


def _refused_by_engine(partition: int, batch: Decoded, receipt: Receipt) -> Iterator[Rejection]:
    """Yield one rejection for each message with readings that the engine refused, with the first one's reason."""
    refused = np.flatnonzero(np.isin(receipt.outcomes, list(REJECTIONS)))
    messages, firsts, counts = np.unique(batch.sources[refused], return_index=True, return_counts=True)
    for message, first_reading, count in zip(messages, refused[firsts], counts, strict=True):
        outcome = Outcome(receipt.outcomes[first_reading])
        detail = REJECTIONS[outcome]
        if count > 1:
            detail += f" ({count} readings were refused)"
        yield Rejection.of(partition, batch.messages, message, outcome.name.lower(), detail)
