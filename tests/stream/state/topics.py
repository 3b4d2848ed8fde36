"""A state topic in memory, for testing journals without a broker."""

import numpy as np

from metercast.stream.state.changes import Changes
from metercast.stream.state.note import OffsetNote
from metercast.stream.state.rebuild import Rebuild
from tests.support.engines import forecasts_of

SETTINGS = {"timezone": "UTC", "cleaning.correction_hours": 48}


class Topic:
    """One partition of a state topic. Its log holds (offset, key, value)."""

    def __init__(self, log=(), settings=SETTINGS):
        self.log = list(log)
        self.end = max((offset + 1 for offset, _, _ in self.log), default=0)
        self.note = OffsetNote(record_count=0, restore_from=0)
        self._settings = settings

    def append(self, entries):
        for key, value in entries:
            self.log.append((self.end, key, value))
            self.end += 1

    def compact(self, until=np.inf, tombstones=False):
        """Do what Kafka's cleaner does, up to an offset."""
        latest = {key: offset for offset, key, _ in self.log if offset < until}
        self.log = [
            (offset, key, value)
            for offset, key, value in self.log
            if offset >= until or (latest[key] == offset and (value is not None or not tombstones))
        ]

    def commit(self, journal, changes, offset):
        """Return the entries that were written."""
        journal.bookmark(journal.ledger.record_count, self.end)
        entries, ledger = journal.record(changes, offset)
        self.append(entries)
        self.note = journal.note(ledger)
        journal.ledger = ledger
        return entries

    def step(self, engine, journal, readings, offset):
        changes = Changes(journal.store, readings.meter_ids)
        forecasts = forecasts_of(engine, readings, store=journal.store)
        self.commit(journal, changes, offset)
        return forecasts

    def restored(self, settings=None, from_note=False):
        rebuild = Rebuild(settings or self._settings)
        first = self.note.restore_from if from_note else 0
        for offset, key, value in self.log:
            if offset >= first:
                rebuild.add(offset, key, value)
        return rebuild.finish()


def contents(store):
    """Return the store's ids, and the bytes of its meters and of its pages."""
    return list(store.ids), store.meters[: len(store.ids)].tobytes(), store.pages[: store.page_count].tobytes()


def state_bytes(store):
    _, meters, pages = contents(store)
    return len(meters) + len(pages)
