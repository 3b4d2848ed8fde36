"""A file's forecasts are those of its readings as messages, and know nothing of later rows."""

import msgspec
import numpy as np
import pandas as pd
import pytest

import metercast
from metercast.consumers.files.recording import read_files
from metercast.consumers.messages.conversion import RowConverter
from metercast.consumers.messages.schema import Reading
from metercast.consumers.settings import FileSettings
from metercast.producers.records import json_rows, messages_table
from metercast.stream.readings import Readings
from tests.support.engines import forecasts_of, shipped_engine
from tests.support.forecasts import KEY, assert_same_forecasts

pytestmark = pytest.mark.filterwarnings("ignore::metercast.DataWarning")

START = pd.Timestamp("2026-01-05", tz="UTC")
HOURS = 96
AN_HOUR = pd.Timedelta("1h")


def load(rng, steps_s=(900,)):
    """One meter's kWh, with each of the steps for an equal share of the time. Some rows and some hours are lost."""
    share_s = HOURS * 3600 // len(steps_s)
    seconds = np.concatenate([np.arange(0, share_s, step_s) + n * share_s for n, step_s in enumerate(steps_s)])
    kwh = (rng.gamma(2, 0.5, len(seconds)) * np.diff(seconds, append=HOURS * 3600) / 3600).round(3)
    frame = pd.DataFrame({"meter_id": "m", "timestamp": START + pd.to_timedelta(seconds, unit="s"), "kwh": kwh})
    is_lost = (rng.random(len(frame)) < 0.02) & (seconds > 4 * 3600)
    for first in rng.integers(8, HOURS - 10, 3):
        is_lost |= (seconds > first * 3600) & (seconds < (first + rng.integers(2, 9)) * 3600)
    return frame, ~is_lost


def some_steps(rng):
    return rng.choice([300, 900, 1800, 3600], 3)


def changing_intervals(rng):
    frame, is_kept = load(rng, some_steps(rng))
    return frame[is_kept], {}


def changing_ends(rng):
    return changing_intervals(rng)[0], {"stamp": "end"}


def register(rng):
    """It exports at times, rolls over, and has glitches of one total and of several."""
    frame, is_kept = load(rng, some_steps(rng))
    kwh = frame.pop("kwh") * np.where(frame["timestamp"].dt.hour.between(11, 13), -1, 1)
    totals = ((kwh.cumsum() + 99_970) % 100_000).round(3).to_numpy(copy=True)
    first = rng.integers(20, len(totals) - 20)
    totals[first : first + 5] = 12 + np.arange(5)
    totals[rng.integers(10, len(totals), 2)] = [0, 54_321]
    return frame.assign(register_kwh=totals)[is_kept], {}


def register_at_odd_moments(rng):
    frame, is_kept = load(rng)
    frame["timestamp"] += pd.to_timedelta(rng.integers(0, 800, len(frame)), unit="s")
    return frame.assign(register_kwh=frame.pop("kwh").cumsum() + 500)[is_kept], {}


def register_after_outages(rng):
    """The total that ends a long gap waits for the next, even in a file."""
    frame, is_kept = load(rng, [3600])
    for first in rng.integers([30, 60], [40, 70]):
        is_kept[first : first + rng.integers(12, 18)] = False
    is_kept[-2:] = True
    return frame.assign(register_kwh=frame.pop("kwh").cumsum() + 500)[is_kept], {}


def half_minutes(rng):
    frame, is_kept = load(rng, [30])
    return frame[is_kept], {}


def tariff_registers(rng):
    frame, is_kept = load(rng)
    kwh = frame.pop("kwh")
    is_day = frame["timestamp"].dt.hour.between(6, 21)
    columns = {"day": (kwh * is_day).cumsum(), "night": (kwh * ~is_day).cumsum(), "back": (kwh * is_day / 3).cumsum()}
    keywords = {"cumulative": True, "unit": "kWh", "value_column": ["day", "night"], "export_column": "back"}
    return frame.assign(**{name: totals + 500 for name, totals in columns.items()})[is_kept], keywords


def samples(rng):
    frame, is_kept = load(rng)
    frame["timestamp"] += pd.to_timedelta(rng.integers(120, 780, len(frame)), unit="s")
    return frame.rename(columns={"kwh": "kw"})[is_kept], {}


def means_then_samples(rng):
    frame, is_kept = load(rng)
    frame.loc[rng.integers(200, 350) :, "timestamp"] += pd.Timedelta("7min")
    return frame.rename(columns={"kwh": "kw"})[is_kept], {}


def channels(rng, column="kwh"):
    """Each direction has gaps of its own."""
    sides = []
    for name in ("import", "export"):
        frame, is_kept = load(rng)
        values = frame.pop("kwh")
        values = values if column == "kwh" else values.cumsum() + 500
        sides.append(frame.assign(**{column: values, "channel": name})[is_kept])
    return pd.concat(sides).sort_index(kind="stable"), {}


def register_channels(rng):
    return channels(rng, "register_kwh")


def export_that_begins_late(rng):
    frame, is_kept = load(rng)
    imports = frame[is_kept].assign(channel="import")
    exports = imports[imports["timestamp"] > START + rng.integers(30, 70) * AN_HOUR].assign(channel="export", kwh=0.125)
    return pd.concat([imports, exports]).sort_index(kind="stable"), {"export_channel": "export"}


def phases(rng):
    """The third drops out for good, so that most sums of the whole file lack it."""
    frame, is_kept = load(rng)
    kwh = frame.pop("kwh")
    frame = frame.assign(a=kwh, b=kwh / 2, c=kwh.where(frame.index < rng.integers(100, 150)))
    return frame[is_kept], {"value_column": ["a", "b", "c"], "unit": "kWh"}


AS_MESSAGES = [changing_intervals, register, register_at_odd_moments, samples, channels, register_channels]
AS_MESSAGES += [register_after_outages, half_minutes]
FEEDS = [*AS_MESSAGES, changing_ends, tariff_registers, means_then_samples, export_that_begins_late, phases]


def with_another_future(frame, cut, rng):
    is_future = frame["timestamp"] > cut
    changed = frame.copy()
    for name in frame.select_dtypes("float"):
        changed.loc[is_future, name] += 40
    return changed[~is_future | (rng.random(len(frame)) < 0.9)]


def rows_in(forecasts, others):
    return forecasts.merge(others[KEY], on=KEY)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.sampled
def test_a_changed_or_deleted_future_moves_no_forecast(feed, seed):
    rng = np.random.default_rng(seed)
    frame, keywords = feed(rng)
    whole = metercast.forecast(frame, **keywords)
    after_read = metercast.forecast(metercast.read(frame, **keywords))
    assert len(whole) > HOURS / 3
    assert len(after_read) > 0.6 * len(whole)
    stamps = frame["timestamp"].drop_duplicates()
    before_longest_gap = stamps.iloc[stamps.diff().argmax() - 1]
    for cut in [before_longest_gap, *rng.choice(stamps[stamps > START + 26 * AN_HOUR], 2)]:
        past = frame[frame["timestamp"] <= cut]
        other = with_another_future(frame, cut, rng)
        wanted = metercast.forecast(past, **keywords)
        assert_same_forecasts(rows_in(whole, wanted), wanted)
        assert_same_forecasts(rows_in(metercast.forecast(other, **keywords), wanted), wanted)

        # `read` may withdraw a forecast, but all that it leaves for the hours up to the cut must be the past's own.
        wanted = metercast.forecast(metercast.read(past, **keywords))
        for got in (after_read, metercast.forecast(metercast.read(other, **keywords))):
            got = got[got["target_start"] <= cut - 2 * AN_HOUR]
            assert_same_forecasts(got, rows_in(wanted, got))


def decoded(messages):
    rows = (
        RowConverter(FileSettings())
        .convert(msgspec.json.decode(b"[%s]" % b",".join(messages), type=list[Reading]))
        .rows
    )
    rows["ends_message"] = True
    return Readings(["m"], rows)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("feed", AS_MESSAGES)
@pytest.mark.sampled
def test_a_file_gives_the_forecasts_of_its_rows_as_messages(feed, seed):
    frame, _ = feed(np.random.default_rng(seed))
    messages = frame.to_json(orient="records", lines=True, date_format="iso", double_precision=15).encode().splitlines()
    assert_same_forecasts(metercast.forecast(frame), forecasts_of(shipped_engine(), decoded(messages)))


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.sampled
def test_what_replay_would_publish_gives_the_files_forecasts(feed, tmp_path):
    frame, keywords = feed(np.random.default_rng(0))
    frame.to_parquet(path := tmp_path / "readings.parquet")
    with read_files([path], FileSettings(**keywords)) as recording:
        messages = [message for batch in recording for message in json_rows(messages_table(batch))]
    assert_same_forecasts(forecasts_of(shipped_engine(), decoded(messages)), metercast.forecast(path, **keywords))


@pytest.mark.parametrize("feed", [register_at_odd_moments, tariff_registers, samples, register_channels, phases])
def test_read_gives_the_hours_that_the_engine_makes(feed):
    frame, keywords = feed(np.random.default_rng(0))
    of_engine = metercast.forecast(frame, **keywords).set_index("target_start")["last_hour_kwh"].dropna()
    readings = metercast.read(frame, **keywords)
    of_read = readings.groupby(readings["timestamp"].dt.floor("h") + AN_HOUR)["kwh"].sum()
    assert len(of_engine) > HOURS / 3
    np.testing.assert_allclose(of_read[of_engine.index], of_engine, atol=1e-5)


def test_a_registers_gap_is_spread_but_not_forecast_from_even_after_saving(cli):
    hours = np.r_[:61, 70:80]
    totals = pd.DataFrame({"timestamp": START + hours * AN_HOUR, "register_kwh": 500.0 + hours + hours % 2 / 4})
    totals.to_csv("totals.csv", index=False)
    readings = metercast.read("totals.csv")
    assert readings["kwh"][60:70].tolist() == [1] * 10
    assert readings.index[readings["hindsight"]].tolist() == list(range(60, 69))
    wanted = metercast.forecast("totals.csv")
    assert ((wanted["target_start"] - START) // AN_HOUR).tolist() == [*range(1, 61), *range(70, 80)]
    assert cli("inspect", "totals.csv", "--output", "energy.csv").status == 0
    for given in (readings, "energy.csv"):
        assert_same_forecasts(metercast.forecast(given), wanted)


@pytest.mark.parametrize("direction", ["in", "out"])
@pytest.mark.parametrize("cumulative", [False, True])
def test_a_file_with_one_direction_waits_for_no_other(direction, cumulative):
    kwh = 1.0 + np.arange(30) % 3
    frame = pd.DataFrame({"timestamp": START + np.arange(30) * AN_HOUR, "way": direction, "kwh": kwh})
    if cumulative:
        frame["kwh"] = kwh.cumsum()
    forecasts = metercast.forecast(frame, channel_column="way", export_channel="out", cumulative=cumulative)
    assert forecasts["last_hour_kwh"].tolist() == list(kwh[int(cumulative) :] * (1 if direction == "in" else -1))


def test_an_export_that_ends_before_the_import_is_not_taken_for_zero():
    stamps = START + np.arange(40) * AN_HOUR
    imports = pd.DataFrame({"timestamp": stamps, "way": "in", "kwh": 3.0 + np.arange(40) % 2})
    frame = pd.concat([imports, imports[:35].assign(way="out", kwh=1.0)])
    keywords = {"channel_column": "way", "export_channel": "out"}
    latest = metercast.forecast(frame, latest=True, **keywords)
    assert latest[["target_start", "last_hour_kwh"]].to_numpy().tolist() == [[stamps[35], 2]]
    assert len(metercast.read(frame, **keywords)) == 35


def test_a_direction_that_has_no_rows_while_it_is_idle_is_zero_then():
    stamps = START + np.arange(96) * AN_HOUR
    imports = pd.DataFrame({"timestamp": stamps, "way": "in", "kwh": 3.0})
    is_sunny = imports["timestamp"].dt.hour.between(9, 15)
    frame = pd.concat([imports, imports[is_sunny].assign(way="out", kwh=1.0)]).sort_index(kind="stable")
    keywords = {"channel_column": "way", "export_channel": "out"}
    wanted = (3.0 - is_sunny).tolist()
    assert metercast.forecast(frame, **keywords)["last_hour_kwh"].tolist() == wanted
    assert metercast.read(frame, **keywords)["kwh"].tolist() == wanted
    live = metercast.Forecaster(**keywords)
    live.update(frame.loc[:71])
    assert [live.update(frame.loc[[hour]])["last_hour_kwh"].item() for hour in range(72, 96)] == wanted[72:]


@pytest.mark.parametrize("delivery_every", [None, "4h"])
def test_a_register_is_backtested_as_its_energy_is(delivery_every):
    frame, _ = load(np.random.default_rng(0))
    totals = pd.DataFrame({"timestamp": START + np.arange(len(frame) + 1) * AN_HOUR / 4, "meter_id": "m"})
    totals["register_kwh"] = 500 + np.append(0, frame["kwh"].cumsum())
    keywords = {"start": "2026-01-07"} | ({"delivery_every": delivery_every} if delivery_every else {})
    got, wanted = (metercast.backtest(table, **keywords).scores for table in (totals, frame))
    pd.testing.assert_frame_equal(got, wanted, rtol=1e-3)
