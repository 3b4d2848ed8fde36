import json

import msgspec
import numpy as np
import pandas as pd
import pytest
import zstandard

from metercast.consumers.worker.restore import starting_offset
from metercast.stream.errors import InputError, ServiceError
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from metercast.stream.state import journal as journal_module
from metercast.stream.state import records
from metercast.stream.state.changes import Changes
from metercast.stream.state.journal import Journal, key_of
from metercast.stream.state.rebuild import Rebuild
from metercast.stream.state.transfer import parcels, unpacked
from tests.support.engines import Feed, forecasts_of, shipped_engine
from tests.support.environment import ROOT
from tests.support.feeds import T0, fleet, messy_fleet, series
from tests.support.forecasts import assert_same_forecasts

MEANING = {"timezone": "UTC", "cleaning.correction_hours": 48}


class Topic:
    """One partition of a state topic."""

    def __init__(self, entries=()):
        self.log = []
        self.end = 0
        self.note = "0:0"
        self.append(entries)

    def append(self, entries):
        for key, value in entries:
            self.log.append((self.end, key, value))
            self.end += 1

    def compact(self, until=np.inf, tombstones=False):
        """As Kafka's cleaner does, up to an offset."""
        latest = {key: offset for offset, key, _ in self.log if offset < until}
        self.log = [
            (offset, key, value)
            for offset, key, value in self.log
            if offset >= until or (latest[key] == offset and (value is not None or not tombstones))
        ]

    def commit(self, journal, changes, offset):
        journal.mark(journal.ledger.count, self.end)
        entries, ledger = journal.record(changes, offset)
        self.append(entries)
        self.note = journal.note(ledger)
        journal.ledger = ledger

    def step(self, engine, journal, readings, offset):
        changes = Changes(journal.store, readings.meter_ids)
        forecasts = forecasts_of(engine, readings, store=journal.store)
        self.commit(journal, changes, offset)
        return forecasts

    def restored(self, meaning=MEANING, from_note=False):
        rebuild = Rebuild(meaning)
        for record in self.log:
            if record[0] >= int(self.note.split(":")[1]) * from_note:
                rebuild.add(*record)
        return rebuild.finish()


def contents(store):
    return list(store.ids), store.meters[: len(store.ids)].tobytes(), store.pages[: store.page_count].tobytes()


def fixture_topic(name):
    paths = sorted((ROOT / "tests/fixtures" / name).glob("*.*.*.*"), key=lambda path: int(path.name.split(".")[1]))
    return Topic((path.name.encode(), path.read_bytes()) for path in paths)


@pytest.fixture
def small_records(monkeypatch):
    monkeypatch.setattr(records, "BLOCK_ROWS", (2, 40))
    monkeypatch.setattr(records, "PATCH_WORDS", 200)
    monkeypatch.setattr(records, "PATCH_IDS", 2)
    monkeypatch.setattr(journal_module, "SMALLEST_IMAGE_BYTES", 2000)
    monkeypatch.setattr(journal_module, "MOST_TOMBSTONES", 0)


@pytest.mark.parametrize("seed", range(8))
def test_a_restart_or_a_failed_transaction_anywhere_changes_nothing(seed, small_records):
    engine = shipped_engine()
    readings = messy_fleet(seed)
    topic = Topic()
    forecasts = []
    rng = np.random.default_rng(seed)
    journal = Journal(MEANING)
    # The last batch gives every meter a finer interval, and so new pages.
    batches = np.split(readings.rows, np.sort(rng.integers(0, len(readings), 40)))
    batches.append(series(np.ones(4), 60, T0 + 121 * 3600, meter=np.arange(4)))
    for offset, rows in enumerate(batches):
        meters, codes = np.unique(rows["meter"], return_inverse=True)
        batch = Readings([readings.meter_ids[meter] for meter in meters], rows.copy())
        batch.rows["meter"] = codes
        before = contents(journal.store)
        failed = Changes(journal.store, batch.meter_ids)
        forecasts_of(engine, batch, store=journal.store)
        journal.record(failed, offset)
        failed.undo()
        assert contents(journal.store) == before

        forecasts.append(topic.step(engine, journal, batch, offset))
        topic.compact(rng.integers(topic.end), tombstones=rng.random() < 0.5)
        again = topic.restored(from_note=rng.random() < 0.5)
        assert (contents(again.store), again.next_offset) == (contents(journal.store), offset)
        journal = again if rng.random() < 0.3 else journal
    assert int(topic.note.split(":")[1]) > topic.end / 2
    whole = Readings(readings.meter_ids, np.concatenate(batches))
    assert_same_forecasts(pd.concat(forecasts), forecasts_of(engine, whole))


@pytest.mark.parametrize("seed", range(4))
def test_meters_that_come_and_go_reuse_their_memory_and_leave_nothing_behind(seed, small_records):
    engine = shipped_engine()
    rng = np.random.default_rng(seed)
    topic = Topic()
    journal = Journal(MEANING)
    day = series(rng.uniform(0.1, 1, 100), temperature_c=9)
    fresh = forecasts_of(engine, Readings(["m"], day))
    for offset in range(30):
        forecasts = topic.step(engine, journal, Readings([f"m{offset}"], day), offset)
        assert_same_forecasts(forecasts.assign(meter_id="m"), fresh)
        if len(journal.store) > 3:
            changes = Changes(journal.store, [journal.store.ids[rng.choice(journal.store.used_rows)]])
            changes.erase(changes.rows)
            topic.commit(journal, changes, offset)
        topic.compact(rng.integers(topic.end))
        before = contents(journal.store)
        journal = topic.restored()
        assert contents(journal.store) == before
    assert (len(journal.store), len(journal.store.ids), journal.store.page_count) == (3, 4, 4 * 15)


def test_transactions_stay_small_and_the_topic_holds_about_twice_the_state():
    engine = shipped_engine()
    readings = fleet(1000, 17, interval_s=3600)
    topic = Topic()
    journal = Journal(MEANING)
    topic.step(engine, journal, Readings(readings.meter_ids, readings.rows[:-72_000]), 0)
    sizes = []
    for offset, rows in enumerate(np.split(readings.rows[-72_000:], 72)):
        first = topic.end
        topic.step(engine, journal, Readings(readings.meter_ids, rows), offset)
        sizes.append(sum(len(value or b"") for number, _, value in topic.log if number >= first))
    topic.compact()
    state = sum(map(len, contents(journal.store)[1:]))
    assert max(sizes) < state / 4
    assert np.mean(sizes) / 1000 < 300  # bytes for each meter and hour
    assert sum(len(value or b"") for *_, value in topic.log) < 2 * state


def test_no_record_outgrows_a_message_even_if_nothing_compresses():
    rng = np.random.default_rng(0)
    journal = Journal(MEANING)
    changes = Changes(journal.store, ["".join(map(chr, rng.integers(0x10000, 0x10FFFF, 256))) for _ in range(600)])
    journal.store.resize(600, 20_000)
    for table in (journal.store.meters[:600], journal.store.pages[:20_000]):
        table.view(np.uint8)[:] = rng.integers(256, size=table.nbytes)
    assert max(len(value) for _, value in journal.record(changes, 0)[0]) < 1_000_000


def test_a_fifteen_minute_meter_takes_under_4_kb():
    feed = Feed()
    feed.send(series(np.ones(3000)))
    assert sum(map(len, contents(feed.store)[1:])) < 3800


@pytest.fixture
def topic(small_records):
    engine = shipped_engine()
    topic = Topic()
    readings = fleet(3, 2)
    journal = Journal(MEANING)
    for offset, rows in enumerate(np.split(readings.rows, range(500, 570, 10))):
        topic.step(engine, journal, Readings(readings.meter_ids, rows), offset)
    topic.compact(tombstones=True)
    return topic


@pytest.mark.parametrize("damage", ["a lost record", "a flipped bit", "a foreign key"])
def test_damaged_state_is_refused(topic, damage):
    offset, key, value = topic.log.pop(-2)
    if damage != "a lost record":
        flipped = value[:-9] + bytes([value[-9] ^ 1]) + value[-8:]
        topic.log.insert(-1, (offset, key, flipped) if damage == "a flipped bit" else (offset, b"m-17", value))
    with pytest.raises(InputError, match="incomplete"):
        topic.restored()


@pytest.mark.parametrize("setting", [{"timezone": "Asia/Kolkata"}, {"cleaning.correction_hours": 72}])
def test_a_setting_that_changes_the_meaning_is_refused(topic, setting):
    for stored in (topic, fixture_topic("state-1")):
        with pytest.raises(InputError, match=f"made with {next(iter(setting))}.*change it back"):
            stored.restored(MEANING | setting)


def test_state_from_a_newer_version_is_refused():
    newer = zstandard.compress(msgspec.msgpack.encode({"format": records.FORMAT + 1}))
    with pytest.raises(InputError, match="upgrade metercast"):
        Topic([(key_of(0), newer)]).restored()


def test_a_rewrite_leaves_no_record_of_an_erased_meter(topic):
    journal = topic.restored()
    rest = unpacked(parcels(journal.store, np.array([0, 2])))
    topic.append(journal.rewrite(rest, 7, 0))
    assert contents(topic.restored().store) == contents(rest)
    topic.compact()
    assert contents(topic.restored().store) == contents(rest)
    assert not any(b"sim-000002" in zstandard.decompress(value) for *_, value in topic.log if value)


def test_meters_forecast_alike_after_a_move():
    engine = shipped_engine()
    readings = messy_fleet(1)
    store = MeterStore()
    early, late = (Readings(readings.meter_ids, rows) for rows in np.array_split(readings.rows, 2))
    forecasts_of(engine, early, store=store)
    moved = unpacked([*parcels(store, np.array([3, 1])), *parcels(store, np.array([0, 2]))])
    assert_same_forecasts(forecasts_of(engine, late, store=moved), forecasts_of(engine, late, store=store))


@pytest.mark.parametrize("name", ["state-1", "state-2"])
def test_stored_state_of_every_format_opens(name):
    journal = fixture_topic(name).restored()
    feed = Feed()
    feed.store = journal.store
    feed.send(series([0.5], start=T0 + 400 * 3600 - 900))
    wanted = json.loads((ROOT / "tests/fixtures" / name / "expected.json").read_text())
    assert (journal.next_offset, journal.store.ids[0]) == (1599, "m")
    np.testing.assert_allclose(feed.windows.load[0], np.array(wanted["load"], float), rtol=1e-6)


def test_state_of_format_1_is_replaced_bit_by_bit_and_opens_at_every_stage(small_records):
    engine = shipped_engine()
    topic = fixture_topic("state-1")
    journal = topic.restored()
    assert not journal.has_written
    for offset, rows in enumerate(np.split(series(np.ones(24), start=T0 + 400 * 3600 - 900), 12)):
        topic.step(engine, journal, Readings(["m"], rows), offset)
        topic.compact(topic.end - offset % 3 * 2)
        before = contents(journal.store)
        journal = topic.restored(from_note=True)
        assert (contents(journal.store), journal.has_written) == (before, True)
    assert all(key.endswith(b".2.1") for _, key, value in topic.log if value)


@pytest.mark.parametrize(
    ("stored", "committed", "offset"), [(None, None, 5), (50, 50, 50), (50, None, 50), (50, 20, 50), (2, 5, 5)]
)
def test_where_reading_goes_on(stored, committed, offset):
    assert starting_offset("topic", stored, committed, range(5, 100)) == offset


@pytest.mark.parametrize(("offset", "message"), [(2, "3 messages were deleted"), (101, "shorter")])
def test_input_that_is_gone_stops_the_worker(offset, message):
    with pytest.raises(ServiceError, match=message):
        starting_offset("topic", offset, offset, range(5, 100))
