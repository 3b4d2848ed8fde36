"""What earlier versions stored goes on working. tests/consumers/worker/test_upgrade.py does the same on a broker."""

from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from metercast.consumers.messages.decoder import Decoder
from metercast.inputs import site_of
from metercast.models.folder import load_model
from metercast.settings import Settings
from metercast.stream.engine import Engine
from metercast.stream.state.changes import Changes
from metercast.stream.state.conversion import Conversion
from metercast.stream.state.description import RUNNING_LAYOUT
from metercast.stream.state.format_2 import FORMAT_2_LAYOUT
from metercast.stream.state.note import OffsetNote
from metercast.stream.state.records import FORMAT, Record, decode
from metercast.stream.state.transfer import Parcel, unpacked
from metercast.stream.transport.interface import Messages
from tests.stream.state import version_0_2
from tests.stream.state.topics import Topic, contents
from tests.support.engines import forecasts_of
from tests.support.environment import ROOT
from tests.support.forecasts import assert_same_forecasts


@pytest.fixture
def engine():
    settings = Settings(**version_0_2.SETTINGS)
    return Engine(site_of(settings), load_model(version_0_2.MODEL).model)


@pytest.fixture
def topic():
    topic = Topic(version_0_2.state_log(), {"timezone": "Europe/Vienna"})
    topic.note = OffsetNote.decode(version_0_2.group_commit().note)
    return topic


def exported_parcel(folder=version_0_2.FOLDER):
    with ZipFile(folder / "export.zip") as export:
        return decode(export.read("0/0"), Parcel)


def later_readings(engine):
    """Yield the readings of each later message."""
    decoder = Decoder(engine.settings)
    for key, value in version_0_2.later_messages():
        yield decoder.decode(0, Messages([key], [value], [0], [0])).readings


def swept(engine, store, now):
    return engine.sweep(store, engine.due(store, now), now).forecasts.to_pandas()


def assert_goes_on_as_0_2_did(engine, store):
    assert len(engine.due(store, version_0_2.STORED_AT).rows) == 0
    forecasts = [
        swept(engine, store, version_0_2.NEXT_SWEEP_AT),
        forecasts_of(engine, *later_readings(engine), store=store),
        swept(engine, store, version_0_2.LATER_MESSAGES_AT),
    ]
    assert_same_forecasts(pd.concat(forecasts), version_0_2.later_forecasts())


def test_every_field_of_format_2_has_a_counterpart():
    matched = Conversion.between(FORMAT_2_LAYOUT, RUNNING_LAYOUT).sources.values()
    retired = [field for field in FORMAT_2_LAYOUT.meter.fields if field.name in RUNNING_LAYOUT.retired_names]
    assert {*matched, *retired} == set(FORMAT_2_LAYOUT.meter.fields)


def test_the_fixture_uses_every_field_and_no_byte_outside_them():
    meters = np.frombuffer(bytearray(exported_parcel().meters), FORMAT_2_LAYOUT.meter.opaque_type)
    unused = [field.name for field in FORMAT_2_LAYOUT.meter.fields if not field.column(meters).any()]
    assert [name.rpartition(".")[-1] for name in unused] == ["meter"]  # A held reading's index is always zero.
    for field in FORMAT_2_LAYOUT.meter.fields:
        field.column(meters)[:] = 0
    assert not meters.view(np.uint8).any()


def test_an_export_gives_the_forecasts_of_version_0_2(engine):
    assert_goes_on_as_0_2_did(engine, unpacked([exported_parcel()]))


@pytest.mark.parametrize("reading", ["all of it", "from the note", "compacted"])
def test_a_state_topic_gives_the_forecasts_of_version_0_2(engine, topic, reading):
    if reading == "compacted":
        topic.compact(tombstones=True)
    journal = topic.restored(from_note=reading == "from the note")
    assert journal.next_offset == version_0_2.group_commit().offset
    assert journal.ledger.record_count == topic.note.record_count
    assert_goes_on_as_0_2_did(engine, journal.store)


def test_the_same_state_as_version_0_3_stored_it_gives_them_too(engine):
    folder = ROOT / "tests/fixtures/version-0.3"
    assert_goes_on_as_0_2_did(engine, unpacked([exported_parcel(folder)]))
    journal = Topic(version_0_2.state_log(folder), {"timezone": "Europe/Vienna"}).restored()
    assert_goes_on_as_0_2_did(engine, journal.store)


@pytest.mark.parametrize("seed", range(2))
def test_its_records_are_replaced_bit_by_bit_and_the_topic_opens_at_every_stage(engine, topic, seed, monkeypatch):
    monkeypatch.setattr("metercast.stream.state.journal.SMALLEST_IMAGE_BYTES", 30_000)
    rng = np.random.default_rng(seed)
    journal = topic.restored()
    forecasts = []
    changes = Changes(journal.store, [journal.store.ids[row] for row in journal.store.used_rows])
    forecasts.append(swept(engine, journal.store, version_0_2.NEXT_SWEEP_AT))
    topic.commit(journal, changes, 0)
    formats = []
    for offset, readings in enumerate(later_readings(engine)):
        forecasts.append(topic.step(engine, journal, readings, offset))
        topic.compact(rng.integers(topic.end - 20, topic.end + 1), tombstones=rng.random() < 0.5)
        again = topic.restored(from_note=rng.random() < 0.5)
        assert contents(again.store) == contents(journal.store)
        if rng.random() < 0.3:
            journal = again
        formats.append({decode(value, Record).format for _, _, value in topic.log if value})
    forecasts.append(swept(engine, journal.store, version_0_2.LATER_MESSAGES_AT))
    assert_same_forecasts(pd.concat(forecasts), version_0_2.later_forecasts())
    assert (formats[0], formats[-1]) == ({2, FORMAT}, {FORMAT})


def test_the_first_transaction_after_a_migration_is_small_and_may_fail(engine, topic):
    journal = topic.restored()
    readings = next(later_readings(engine))
    failed = Changes(journal.store, readings.meter_ids)
    forecasts_of(engine, readings, store=journal.store)
    entries, _ = journal.record(failed, 0)
    failed.undo()
    assert sum(len(value or b"") for _, value in entries) < 4000
    assert contents(journal.store) == contents(topic.restored().store)
    topic.step(engine, journal, readings, 0)
    assert contents(journal.store) == contents(topic.restored().store)
