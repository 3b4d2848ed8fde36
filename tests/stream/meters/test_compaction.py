import numpy as np
import pytest

from metercast.stream.ingest.apply import Ingest, Receipt
from metercast.stream.meters import compaction
from metercast.stream.meters.compaction import apply_slide, compact, next_slide
from metercast.stream.meters.store import MeterStore, words
from metercast.stream.readings import Readings
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Site
from metercast.stream.state.changes import Changes
from metercast.stream.state.journal import Journal
from metercast.stream.state.rebuild import Rebuild
from tests.support.feeds import T0, series

IDS = [f"m{number}" for number in range(80)]


def send(store, hours, interval_s_of):
    parts = []
    for meter in range(len(IDS)):
        interval_s = interval_s_of(meter)
        kwh = np.random.default_rng(meter).uniform(0, 0.1, len(hours) * 3600 // interval_s)
        parts.append(series(kwh, interval_s, T0 + 3600 * hours.start, meter=meter))
    list(Ingest(Site(EngineSettings())).windows(store, Readings(IDS, np.concatenate(parts)), Receipt()))


def speed_up(store):
    send(store, range(2), lambda meter: 60 if meter % 4 else 900)


def slow_down(store):
    send(store, range(2, 140), lambda meter: 900)


def contents(store):
    return words(store.pages)[store.pages_of(store.used_rows)].tobytes()


def test_the_pages_that_meters_leave_are_given_back():
    store = MeterStore()
    speed_up(store)
    assert next_slide(store) is None
    slow_down(store)
    before = contents(store)
    compact(store)
    assert contents(store) == before
    assert store.page_count == len(store.pages_of(store.used_rows)) == 15 * len(IDS)
    assert len(store.pages) < 3 * store.page_count


@pytest.mark.parametrize("slice_pages", [100, 50_000])
def test_each_slide_can_be_undone_and_is_restored(monkeypatch, slice_pages):
    monkeypatch.setattr(compaction, "SLICE_PAGES", slice_pages)
    journal = Journal({})
    store = journal.store
    topic = {}

    def commit(changes):
        entries, journal.ledger = journal.record(changes, 0)
        topic.update(entries)
        rebuild = Rebuild({})
        for offset, (key, value) in enumerate(topic.items()):
            rebuild.add(offset, key, value)
        restored = rebuild.finish().store
        assert restored.page_count == store.page_count
        assert restored.pages[: store.page_count].tobytes() == store.pages[: store.page_count].tobytes()
        assert not words(restored.pages)[store.page_count :].any()
        assert contents(restored) == contents(store)

    for _ in range(2):
        for work in (speed_up, slow_down):
            changes = Changes(store, IDS)
            work(store)
            commit(changes)
        before = contents(store)
        while slide := next_slide(store):
            for is_kept in (False, True):
                changes = Changes(store, [store.ids[row] for row in np.unique(slide.rows)], slide.target)
                apply_slide(store, slide)
                commit(changes) if is_kept else changes.undo()
                assert contents(store) == before
        assert store.page_count == 15 * len(IDS)
        changes = Changes(store, IDS)
        changes.erase(store.used_rows)
        commit(changes)
