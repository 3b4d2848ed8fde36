from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import metercast
from metercast.api.latest import LatestForecasts
from metercast.stream.forecasting.hourly import FORECAST
from tests.support.forecasts import assert_same_forecasts

END = pd.Timestamp("2026-01-08", tz="UTC")
AN_HOUR = pd.Timedelta("1h")


@pytest.fixture
def ragged(plain):
    """Meter 1 ends within an hour, meter 2 a day early, and meter 3 in twelve hours of nulls."""
    meter_ids = plain["meter_id"]
    stamps = plain["timestamp"]
    plain.loc[(meter_ids == "3") & (stamps >= END - 12 * AN_HOUR), "kwh"] = np.nan
    is_cut = ((meter_ids == "1") & (stamps >= END - AN_HOUR / 2)) | (
        (meter_ids == "2") & (stamps >= END - 24 * AN_HOUR)
    )
    return plain[~is_cut]


@pytest.mark.parametrize("keywords", [{"horizon": 24}, {"daily": True}, {"horizon": 24, "start": "2026-01-07T20:00"}])
def test_latest_gives_the_last_rows_of_a_full_run(ragged, keywords, monkeypatch):
    monkeypatch.setattr("metercast.consumers.files.recording.BATCH_READINGS", 90)
    every = metercast.forecast(ragged, **keywords).drop(columns="issued_at")
    origins = every.iloc[:, 1] - every["horizon"] * AN_HOUR
    wanted = every[origins == origins.groupby(every["meter_id"]).transform("max")]
    latest = metercast.forecast(ragged, latest=True, **keywords).drop(columns="issued_at")
    assert set(latest["meter_id"]) == {"1", "2", "3"}
    pd.testing.assert_frame_equal(latest, wanted.sort_values(["meter_id", "horizon"], ignore_index=True))


def test_latest_starts_after_each_meters_last_known_hour(ragged):
    starts = metercast.forecast(ragged, latest=True).set_index("meter_id")["target_start"]
    assert starts[["1", "2"]].tolist() == [END - AN_HOUR, END - 24 * AN_HOUR]
    assert END - 12 * AN_HOUR <= starts["3"] < END - 6 * AN_HOUR  # The first nulls are filled.


def test_latest_holds_rows_in_proportion_to_the_meters(plain):
    every = metercast.forecast(plain, horizon=4)
    table = pa.Table.from_pandas(every.drop(columns="issued_at"), FORECAST).replace_schema_metadata()
    latest = LatestForecasts(FORECAST)
    for first in range(0, len(table), 12):
        latest.add(table[first : first + 12])
        assert sum(map(len, latest._tables)) <= 2 * 3 * 4
    assert latest.table().equals(table[-12:])


def test_the_next_day_is_one_command(cli, plain):
    plain.to_csv("in.csv", index=False)
    result = cli("forecast", "in.csv", "--horizon", 24, "--latest", "--output", "out.csv", "--plot", "out.png")
    written = pd.read_csv("out.csv")
    assert result.out.startswith(f"72 forecasts written to out.csv: 72 by {written['model'][0]} on ")
    assert result.out.endswith(", no fallbacks\n")
    assert_same_forecasts(written, metercast.forecast(plain, horizon=24, latest=True))
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_fallbacks_are_counted_with_their_causes(cli, plain):
    plain.loc[(plain["meter_id"] == "1") & (plain["timestamp"] >= END - 30 * AN_HOUR), "kwh"] = 0.5
    plain.to_csv("in.csv", index=False)
    summary = cli("forecast", "in.csv", "--output", "out.csv").out
    assert pd.read_csv("out.csv")["basis"].value_counts().to_dict() == {
        "model": 140,
        "short_history": 69,
        "flatline": 7,
    }
    assert "216 forecasts written to out.csv: 140 by hybrid@" in summary
    assert (
        "76 fallbacks to the baselines (69 short_history: the meter had under a day of history; 7 flatline" in summary
    )
    with pytest.warns(metercast.DataWarning, match="the 216 forecasts include 76 fallbacks"):
        metercast.forecast(plain)


def test_a_table_too_short_for_the_model_is_pointed_out(plain):
    with pytest.warns(metercast.DataWarning, match="the 15 forecasts include 15 fallbacks") as caught:
        metercast.forecast(plain[:60])
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error::metercast.DataWarning")
def test_only_a_first_day_that_is_got_beyond_passes_without_a_warning(plain):
    bases = metercast.forecast(plain[: 30 * 12])["basis"]
    assert bases.value_counts().to_dict() == {"short_history": 69, "model": 21}
    with pytest.warns(metercast.DataWarning, match="the 221 forecasts include 74 fallbacks"):
        metercast.forecast([plain, plain[:60:3].assign(meter_id="new")])


def test_meters_without_a_forecast_or_with_an_old_one_are_named(cli, plain):
    first = plain[plain["meter_id"] == "1"]
    others = [
        first.assign(meter_id="null", kwh=np.nan),
        first[:2].assign(meter_id="two"),
        first[:192].assign(meter_id="old"),
    ]
    readings = pd.concat([plain, *others])
    wanted = [
        "1 of 6 meters end a day or more before the last (old): their forecasts are for earlier hours",
        "2 of 6 meters have no forecast (null, two): they have no complete hour",
    ]
    with pytest.warns(metercast.DataWarning) as caught:
        forecasts = metercast.forecast(readings, latest=True, interval="15min")
    assert [str(warning.message) for warning in caught] == wanted
    assert forecasts["meter_id"].tolist() == ["1", "2", "3", "old"]
    readings.to_parquet("in.parquet")
    notes = cli("forecast", "in.parquet", "--latest", "--interval", "15min", "--output", "out.csv").err
    assert set(wanted) <= set(notes.splitlines())


@pytest.mark.parametrize("latest", [False, True])
def test_a_result_without_rows_is_explained(plain, latest):
    with pytest.warns(metercast.DataWarning, match=r"3 of 3 meters have no forecast \(1, 2, 3\): .* complete hour$"):
        assert metercast.forecast(plain.assign(kwh=np.nan), latest=latest).empty
    with pytest.warns(metercast.DataWarning, match="3 of 3 meters have no forecast .* or end before `start`"):
        assert metercast.forecast(plain, start="2030-01-01", latest=latest).empty


def test_readings_that_were_not_used_are_pointed_out(plain):
    plain.loc[700, "kwh"] = np.inf
    with pytest.warns(metercast.DataWarning, match="1 readings were not used: the stamp is outside 1971 to 2099, or"):
        metercast.forecast(plain)


@pytest.mark.parametrize(
    "start",
    [
        "2026-01-07",
        date(2026, 1, 7),
        datetime(2026, 1, 6, 23, tzinfo=UTC),
        pd.Timestamp("2026-01-07"),
        pd.Timestamp("2026-01-06 18:00", tz="America/New_York"),
        np.datetime64("2026-01-07T00:00:00.000000000"),
    ],
)
def test_a_start_without_an_offset_is_on_the_calendars_clock(plain, start):
    forecasts = metercast.forecast(plain, start=start, timezone="Europe/Vienna")
    assert forecasts["target_start"].min() == END - 25 * AN_HOUR


def test_tables_of_meters_and_weather_count_as_their_files_do(cli, plain):
    meters = pd.DataFrame({"meter_id": [1, 2], "multiplier": [2.5, None], "weather_station": [7, 7]})
    hours = pd.date_range(end=END, periods=73, freq="h")
    weather = pd.DataFrame({"station": 7, "timestamp": hours, "temperature_c": np.arange(len(hours)) % 24 - 5.5})
    for name, table in {"in": plain, "meters": meters, "weather": weather}.items():
        table.to_csv(f"{name}.csv", index=False)
    cli("forecast", "in.csv", "--meters-table", "meters.csv", "--weather-file", "weather.csv", "--output", "out.csv")
    forecasts = metercast.forecast(plain, meters=meters.set_index("meter_id"), weather=weather.set_index("timestamp"))
    assert_same_forecasts(forecasts, pd.read_csv("out.csv"))
    assert_same_forecasts(metercast.forecast(plain, meters="meters.csv", weather="weather.csv"), forecasts)
    assert (forecasts["kwh"] - metercast.forecast(plain, meters=meters)["kwh"]).abs().max() > 1e-3
