import json

import msgspec
import numpy as np
import pandas as pd
import pytest
import zstandard

from consumers.restore import starting_offset
from stream import journal as journal_module
from stream.errors import InputError, ServiceError
from stream.journal import Journal
from stream.patches import Changes
from stream.readings import Readings
from tests.support import (
    ROOT,
    T0,
    Feed,
    assert_same_forecasts,
    fleet,
    forecasts_of,
    messy_fleet,
    series,
    shipped_engine,
)


def commit(engine, journal, live, readings, offset):
    """Does what a transaction and compaction do to the state topic."""
    changes = Changes(journal.store, readings.meter_ids)
    forecasts = forecasts_of(engine, readings, store=journal.store)
    for key, value in journal.record(changes, offset):
        live.pop(key) if value is None else live.update({key: value})
    return forecasts


def restored(engine, live):
    journal = Journal(engine.state_meaning)
    journal.restore(live)
    return journal


def contents(store):
    return store.ids, store.meters[: len(store)].tobytes(), store.pages[: store.page_count].tobytes()


@pytest.fixture
def small_records(monkeypatch):
    monkeypatch.setattr(journal_module, "PART_BYTES", 500)
    monkeypatch.setattr(journal_module, "SMALLEST_BUDGET_BYTES", 0)


@pytest.mark.parametrize("seed", range(8))
def test_a_restart_after_any_transaction_changes_nothing(seed, small_records):
    engine, readings, live, forecasts = shipped_engine(), messy_fleet(seed), {}, []
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(readings), 30))
    # The last batch gives every meter a finer interval, and so new pages.
    batches = [*np.split(readings.rows, cuts), series(np.ones(4), 60, T0 + 121 * 3600, meter=np.arange(4))]
    for offset, rows in enumerate(batches):
        journal = restored(engine, live)
        meters, rows["meter"] = (
            np.unique(rows["meter"], return_inverse=True) if offset % 2 else (range(4), rows["meter"])
        )
        batch = Readings([readings.meter_ids[meter] for meter in meters], rows.copy())
        rows["meter"] = np.array(meters, int)[rows["meter"]]
        forecasts.append(commit(engine, journal, live, batch, offset))
        assert contents(restored(engine, live).store) == contents(journal.store)
        assert restored(engine, live).next_offset == offset
    assert not any(key.startswith(b"snapshot.0.") for key in live)
    assert_same_forecasts(
        pd.concat(forecasts), forecasts_of(engine, Readings(readings.meter_ids, np.concatenate(batches)))
    )


def test_a_patch_costs_far_less_than_the_rows_it_touches():
    engine, readings, live = shipped_engine(), fleet(200, 3), {}
    journal = Journal(engine.state_meaning)
    commit(engine, journal, live, Readings(readings.meter_ids, readings.rows[:-800]), 1)
    commit(engine, journal, live, Readings(readings.meter_ids, readings.rows[-800:]), 2)
    assert len(live[b"patch.1.0.1"]) / 200 < 150


def test_a_fifteen_minute_meter_takes_under_4_kb():
    feed = Feed()
    feed.send(series(np.ones(3000)))
    assert sum(map(len, contents(feed.store)[1:])) < 3700


@pytest.fixture
def live(small_records):
    engine, records, readings = shipped_engine(), {}, fleet(3, 2)
    journal = Journal(engine.state_meaning)
    for offset, rows in enumerate(np.split(readings.rows, [550, 560, 570])):
        commit(engine, journal, records, Readings(readings.meter_ids, rows), offset)
    return records


@pytest.mark.parametrize("lost", [b"snapshot.0.1.", b"snapshot", b"patch.2."])
def test_missing_records_are_refused(live, lost):
    with pytest.raises(InputError, match="incomplete"):
        restored(shipped_engine(), {key: value for key, value in live.items() if not key.startswith(lost)})


@pytest.mark.parametrize("setting", [{"timezone": "Asia/Kolkata"}, {"cleaning": {"correction_hours": 72}}])
def test_a_setting_that_changes_the_meaning_is_refused(live, setting):
    with pytest.raises(InputError, match=f"made with {next(iter(setting))}.*change it back"):
        restored(shipped_engine(**setting), live)


def test_state_from_a_newer_version_is_refused():
    newer = zstandard.compress(msgspec.msgpack.encode({"format": 2}))
    with pytest.raises(InputError, match="upgrade metercast"):
        restored(shipped_engine(), {b"snapshot.0.0.1": newer})


def test_stored_state_of_format_1_opens():
    folder = ROOT / "tests/fixtures/state-1"
    journal = restored(shipped_engine(), {path.name.encode(): path.read_bytes() for path in folder.glob("*.*.*.*")})
    feed = Feed()
    feed.store = journal.store
    feed.send(series([0.5], start=T0 + 400 * 3600 - 900))
    wanted = json.loads((folder / "expected.json").read_text())
    assert (journal.next_offset, journal.store.ids) == (1599, ["m"])
    np.testing.assert_allclose(feed.windows.load[0], np.array(wanted["load"], float), rtol=1e-6)


@pytest.mark.parametrize(
    ("stored", "committed", "offset"), [(None, None, 5), (50, 50, 50), (50, None, 50), (50, 20, 50), (2, 5, 5)]
)
def test_where_reading_goes_on(stored, committed, offset):
    assert starting_offset("topic", stored, committed, range(5, 100)) == offset


@pytest.mark.parametrize(("offset", "message"), [(2, "3 messages were deleted"), (101, "shorter")])
def test_input_that_is_gone_stops_the_worker(offset, message):
    with pytest.raises(ServiceError, match=message):
        starting_offset("topic", offset, offset, range(5, 100))
