import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import metercast

METERS = pd.DataFrame({"meter_id": [1, 2, 3], "kind": "register", "multiplier": [40, 1, np.nan]})


def as_export(plain):
    ends = (plain["timestamp"] + pd.Timedelta("15min")).dt.tz_convert("Europe/Vienna").dt.tz_localize(None)
    return pd.DataFrame({"Zähler": plain["meter_id"], "Zeit": ends, "Wert": plain["kwh"] * 1000})


def as_totals(plain):
    return plain.assign(kwh=plain.groupby("meter_id")["kwh"].cumsum() + 100)


def as_wide(plain):
    return plain.pivot_table(index="timestamp", columns="meter_id", values="kwh")


def with_corrections(plain):
    """Row 500 completes an hour, so a forecast is made from it before its correction comes."""
    corrections = plain.loc[[500, 503, 506, 509]].assign(kwh=2.5)
    return pd.concat([plain, plain[100:120], corrections]).assign(temperature_c=12.34996)


EXPORT = {"timezone": "Europe/Vienna", "stamp": "end", "unit": "Wh", "meter_column": "Zähler", "value_column": "Wert"}
CASES = {
    "an export": (as_export, EXPORT),
    "totals": (as_totals, {"cumulative": True}),
    "kinds and multipliers": (as_totals, {"meters": METERS}),
    "power": (lambda plain: plain.rename(columns={"kwh": "load"}), {"unit": "kW", "interval": "15min"}),
    "wide": (lambda plain: as_wide(plain.assign(kwh=plain["kwh"] * 1000)).reset_index(), {"wide": True, "unit": "Wh"}),
    "corrections": (with_corrections, {}),
}


def without_issue_time(forecasts):
    return forecasts.drop(columns="issued_at")


@pytest.mark.filterwarnings("error::metercast.DataWarning")
@pytest.mark.parametrize("case", CASES)
def test_what_read_returns_gives_the_files_forecasts_under_the_same_keywords(plain, case):
    reshape, keywords = CASES[case]
    reshape(plain).to_csv("export.csv", index=False)
    wanted = without_issue_time(metercast.forecast("export.csv", **keywords))
    readings = metercast.read("export.csv", **keywords)
    halves = [readings[:400], readings[400:]]
    for given in (readings, pd.concat(halves), halves, pa.Table.from_pandas(readings)):
        pd.testing.assert_frame_equal(
            without_issue_time(metercast.forecast(given, **keywords)), wanted, check_exact=True
        )
    pd.testing.assert_frame_equal(without_issue_time(metercast.Forecaster(**keywords).update(readings)), wanted)
    pd.testing.assert_frame_equal(metercast.read(readings, **keywords), readings)


def test_read_converts_and_forecast_multiplies(plain):
    pd.testing.assert_frame_equal(metercast.read(as_export(plain), **EXPORT)[list(plain)], plain)
    readings = metercast.read(as_totals(plain), meters=METERS)
    first_hours = plain[3:15].groupby("meter_id")["kwh"].sum()  # The first total only starts the count.
    np.testing.assert_allclose(readings[:12].groupby("meter_id")["kwh"].sum(), first_hours)
    forecasts = metercast.forecast(readings, meters=METERS)
    np.testing.assert_allclose(forecasts["last_hour_kwh"][:3], first_hours * [40, 1, 1], rtol=1e-5)


def test_copies_are_dropped_and_corrections_follow_their_rows(plain):
    readings = metercast.read(with_corrections(plain))
    assert len(readings) == len(plain) + 4
    assert readings["kwh"][500:502].tolist() == [plain["kwh"][500], 2.5]


def test_a_conversion_that_read_was_not_given_is_refused(plain):
    readings = metercast.read(plain)
    with pytest.raises(metercast.InputError, match="has converted this table without stamp='end'"):
        metercast.forecast(readings, stamp="end")


COLUMNS = ["meter_id", "timestamp", "kwh"]
RESHAPES = {
    "a Series": lambda frame: frame.set_index(["meter_id", "timestamp"])["kwh"],
    "nixtla": lambda frame: frame[COLUMNS].set_axis(["unique_id", "ds", "y"], axis=1),
    "renamed": lambda frame: frame.rename(columns={"kwh": "load"}),
    "wide": as_wide,
}


@pytest.mark.parametrize("shape", RESHAPES)
@pytest.mark.parametrize("case", ["an export", "totals", "kinds and multipliers", "power", "wide"])
def test_reshaped_readings_are_not_converted_again(plain, case, shape):
    as_input, keywords = CASES[case]
    readings = metercast.read(as_input(plain), **keywords)
    keywords = {"unit": "kWh"} | keywords | ({"wide": True} if shape == "wide" else {})
    again = metercast.read(RESHAPES[shape](readings), **keywords)
    pd.testing.assert_frame_equal(again[COLUMNS], readings[COLUMNS])


def test_a_column_that_is_named_for_its_unit_is_converted(plain):
    readings = metercast.read(as_export(plain), **EXPORT)
    in_wh = readings.assign(wh=readings["kwh"] * 1000).drop(columns="kwh")
    pd.testing.assert_frame_equal(metercast.read(in_wh, **EXPORT)[COLUMNS], plain)


@pytest.mark.parametrize("case", ["an export", "totals", "kinds and multipliers"])
def test_readings_that_lost_their_note_are_refused_until_they_have_it_again(plain, case):
    as_input, keywords = CASES[case]
    readings = metercast.read(as_input(plain), **keywords)
    merged = readings.merge(pd.DataFrame({"meter_id": ["1", "2", "3"], "feeder": "north"}))
    with pytest.raises(metercast.InputError, match="may count twice; if it came from `read`, set its `attrs`"):
        metercast.forecast(merged, **keywords)
    pd.testing.assert_frame_equal(metercast.read(merged), readings)
    merged.attrs = readings.attrs
    pd.testing.assert_frame_equal(metercast.read(merged, **keywords), readings)


def test_a_file_or_a_renamed_table_with_the_columns_of_read_is_converted(plain):
    own = plain.assign(interval_s=900, estimated=False)
    own.to_parquet("own.parquet")
    for given in ("own.parquet", own.rename(columns={"kwh": "value"})):
        np.testing.assert_allclose(metercast.read(given, unit="Wh")["kwh"], plain["kwh"] / 1000)


@pytest.mark.parametrize(
    "keywords",
    [
        {"value_column": "gross", "unit": "kWh"},
        {"export_column": "gross", "unit": "kWh"},
        {"meter_column": "site"},
        {"time_column": "later"},
    ],
)
def test_columns_that_read_was_not_given_count(plain, keywords):
    added = {
        "gross": plain["kwh"] * 10,
        "site": "s" + plain["meter_id"],
        "later": plain["timestamp"] + pd.Timedelta("1D"),
    }
    got = metercast.read(metercast.read(plain).assign(**added), **keywords)
    pd.testing.assert_frame_equal(got, metercast.read(plain.assign(**added), **keywords))
    assert not got[COLUMNS].equals(plain)


def test_a_column_that_is_absent_or_in_a_doubtful_unit_is_refused(plain):
    readings = metercast.read(as_export(plain), **EXPORT).assign(gross=1.5)
    with pytest.raises(metercast.InputError, match="no column is called 'nope'"):
        metercast.read(readings, **EXPORT | {"value_column": "nope"})
    with pytest.raises(metercast.InputError, match="may or may not be meant for 'gross'"):
        metercast.read(readings, **EXPORT | {"value_column": "gross"})


def test_weather_can_be_merged_into_readings_that_had_none(plain):
    weather = pd.DataFrame({"timestamp": plain["timestamp"].unique(), "temperature_c": 12.5})
    readings = metercast.read(metercast.read(plain).merge(weather, on="timestamp"))
    assert list(readings) == [*COLUMNS, "interval_s", "temperature_c", "estimated"]
    assert set(readings["temperature_c"]) == {12.5}


def test_a_zone_that_only_read_was_given_is_pointed_out(plain):
    with pytest.warns(metercast.DataWarning, match="read in Europe/Vienna, but the calendar is in UTC"):
        metercast.forecast(metercast.read(plain, timezone="Europe/Vienna"))
