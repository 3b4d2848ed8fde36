import gzip
import os
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from metercast.consumers.files import recording as files
from metercast.consumers.files.sources import Source
from metercast.stream.errors import InputError
from tests.support.feeds import T0

CLEAN = """\
meter_id,timestamp,kwh
007,2026-01-05T00:00:00Z,0.5
007,2026-01-05T00:15:00Z,
007,2026-01-05T00:30:00Z,-1.25
"""
WANTED = [("007", 0, 900, 0.5), ("007", 900, 900, None), ("007", 1800, 900, -1.25)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n") + ",,\n  \n",
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.upper().rstrip(),
        CLEAN.replace("007", '"007"').replace("T0", " 0").replace("Z", "+00:00"),
        CLEAN.replace("T00", "T01").replace("Z", ".000+0100"),
        CLEAN.replace("Z,\n", "Z,NaN\n"),
        CLEAN.replace("meter_id,timestamp,kwh", "Meter No,Start Time,Energy (kWh)"),
        "\n".join([CLEAN.splitlines()[0], *CLEAN.splitlines()[:0:-1]]),
    ],
)
def test_a_file_as_people_save_it(read, content):
    assert read(content) == WANTED


def test_compressed_and_encoded_text(read):
    assert read(gzip.compress(CLEAN.encode()), "readings.csv.gz") == WANTED
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == WANTED


def test_parquet_with_typed_columns(read):
    stamps = pd.date_range("2026-01-05 01:00", periods=3, freq="15min", tz="Europe/Zurich")
    table = pd.DataFrame({"meter_id": pd.Categorical(["007"] * 3), "timestamp": stamps, "kwh": [0.5, None, -1.25]})
    assert read(table, "readings.parquet") == WANTED


@pytest.mark.parametrize(
    ("column", "settings", "kwh"),
    [("Wh", {}, 0.002), ("load_MWh", {}, 2000), ("kW", {}, 1), ("AEP_MW", {}, 1000), ("load", {"unit": "W"}, 0.001)],
)
def test_units(read, column, settings, kwh):
    content = f"time,{column}\n2026-01-05T00:00Z,2\n2026-01-05T00:30Z,2\n"
    assert read(content, "house.csv", **settings) == [("house", 0, 1800, kwh), ("house", 1800, 1800, kwh)]


def test_named_columns_and_stamps_that_end_their_interval(read):
    content = "day,clock,site,peak,night\n2026-01-05,02:00,a,3,\n2026-01-05,03:00,a,,4\n"
    columns = {"time_column": ["day", "clock"], "value_column": ["peak", "night"], "meter_column": "Site"}
    got = read(content, unit="kWh", stamp="end", timezone="Europe/Zurich", **columns)
    assert got == [("a", 0, 3600, 3), ("a", 3600, 3600, 4)]


@pytest.mark.parametrize("day", ["2026-03-29", "2026-10-25"])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("stamp", ["start", "end on the old clock", "end on the new clock"])
def test_local_stamps_across_daylight_saving(read, day, order, stamp):
    stamps = pd.date_range(day, periods=24, freq="15min", tz="Europe/Zurich")
    length = pd.Timedelta("15min")
    labels = {"start": stamps, "end on the old clock": stamps.tz_localize(None) + length}.get(stamp, stamps + length)
    lines = [f"{label:%Y-%m-%d %H:%M},{number % 9}" for number, label in enumerate(labels)][::order]
    got = read("\n".join(["time,kwh", *lines]), timezone="Europe/Zurich", stamp=stamp.split()[0])
    assert got == [("readings", start.timestamp() - T0, 900, number % 9) for number, start in enumerate(stamps)]


def test_each_meter_has_its_own_interval_and_may_change_it(read):
    starts = {"a": [*range(0, 36000, 1800), *range(36000, 72000, 900)], "b": [0, 3600, 14400]}
    lines = [f"{meter},{pd.Timestamp(T0 + start, unit='s')}Z,1" for meter in starts for start in starts[meter]]
    got = read("\n".join(["id,time,kwh", *lines]))
    assert [row[2] for row in sorted(got)] == [1800] * 20 + [900] * 40 + [3600] * 3


def test_any_row_order_comes_out_in_time_order_through_the_disk(read, monkeypatch):
    monkeypatch.setattr(files, "PILE_MEMORY_BYTES", 100)
    monkeypatch.setattr(files, "BATCH_READINGS", 500)
    rng = np.random.default_rng(0)
    wanted = [(f"m{meter}", 900 * (meter + slot), 900, rng.random()) for meter in range(150) for slot in range(40)]
    table = pd.DataFrame(wanted, columns=["meter_id", "timestamp", "interval", "kwh"]).sample(frac=1, random_state=0)
    got = read(table.assign(timestamp=pd.to_datetime(T0 + table["timestamp"], unit="s", utc=True)), "r.parquet")
    assert sorted(got) == sorted(wanted)
    assert (np.diff([row[1] for row in got]) >= 0).all()


def hourly(values, header="time,kwh", repeat=1):
    stamps = pd.date_range("2026-01-05", periods=len(values), freq="h").repeat(repeat)
    return "\n".join([header, *(f"{stamp}Z,{value}" for stamp, value in zip(stamps, values, strict=False))])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("meter_id,timestamp,kwh\n", "no readings"),
        (CLEAN.replace("-1.25", "lots"), "line 4: kwh is 'lots', not a number"),
        (CLEAN.replace("\n", "\n\n").replace("-1.25", '"1,25"'), "line 7: kwh is '1,25'"),
        (CLEAN.replace("-1.25", "1,25"), "line 4: Expected 3 columns, got 4"),
        (CLEAN.replace("00:30", "00:61"), "line 4: timestamp is .* not a date and time"),
        (CLEAN.replace("2026-01-05T", "05/01/2026 "), "line 2: .* --date-order"),
        (CLEAN.replace("Z", ""), "line 2: .* --timezone"),
        (CLEAN.replace("007,2026-01-05T00:30", ",2026-01-05T00:30"), "line 4: meter_id must have"),
        (CLEAN.replace("kwh", "value"), "gives no unit; pass --unit"),
        (CLEAN.replace("kwh", "total register kwh"), "may not be energy used"),
        (CLEAN.replace("timestamp", "interval_end"), "--stamp end"),
        (CLEAN.replace("meter_id", "solar_kwh"), "--value-column; it could be 'solar_kwh', 'kwh'"),
        (CLEAN.replace("meter_id", "kwh"), "several columns"),
        (CLEAN.replace("007", "Zähler").encode("latin-1"), "--encoding"),
        ("time,kwh\n2026-01-05T00:00Z,1\n2026-01-06T00:00Z,1\n", "no step .* --interval"),
        (hourly(range(100)), "only ever rise"),
        (hourly([0 if hour == 90 else 48_000 + hour // 4 for hour in range(200)]), "only ever rise"),
        ("time,kwh,export\n2026-01-05T00:00Z,1,2\n", "'export' gives no unit"),
        (hourly([1, 2] * 50, repeat=2), "--meter-column"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_file_that_cannot_be_read_names_the_place_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"readings.csv.*{message}"):
        read(content)


@pytest.mark.parametrize("values", [[50 + hour % 24 for hour in range(400)], [hour % 20 > 0 for hour in range(900)]])
def test_a_ramp_that_repeats_or_a_load_at_its_limit_is_no_register(read, values):
    assert [row[3] for row in read(hourly([int(value) for value in values]))] == values


def test_progress_outlasts_a_file_that_the_reading_thread_is_closing(tmp_path):
    (path := tmp_path / "readings.csv").write_text("kwh\n")
    with suppress(OSError), (source := Source(path)).open() as stream:
        os.close(stream.fileno())
        progress = source.bytes_read
    assert progress == 0
