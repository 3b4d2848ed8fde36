import json
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import metercast
from metercast.api.tables import as_input
from metercast.consumers.files.pieces import PieceReader
from metercast.consumers.files.rows import ROW
from metercast.consumers.settings import FileSettings
from metercast.producers.records import readings_table
from metercast.stream.readings import Readings
from tests.support.engines import forecasts_of, shipped_engine
from tests.support.feeds import T0, fleet, messy_fleet
from tests.support.forecasts import assert_same_forecasts

pytestmark = pytest.mark.filterwarnings("ignore::metercast.DataWarning")

VIENNA = "Europe/Vienna"
AUTUMN = pd.Timestamp("2026-10-23", tz="UTC")  # The clocks change two days later, as they do after SPRING.
SPRING = pd.Timestamp("2026-03-27", tz="UTC")


def clean(seed, start=None):
    frame = readings_table(fleet(3, 3, seed, interval_s=[900, 1800, 3600][seed % 3])).to_pandas()
    if start:
        frame["timestamp"] += start - frame["timestamp"].min()
    return frame[["meter_id", "timestamp", "kwh", "interval_s"]].assign(kwh=frame["kwh"].abs().round(3))


def with_gaps(frame, seed):
    """Lose single readings, and some hours of one meter, but nothing of the first day."""
    rng = np.random.default_rng(seed)
    hours = (frame["timestamp"] - frame["timestamp"].min()) / pd.Timedelta("1h")
    is_out = (frame["meter_id"] == frame["meter_id"][0]) & hours.between(30, 35)
    return frame[~is_out & ((rng.random(len(frame)) > 0.02) | (hours < 24))]


def dirty(seed):
    frame = readings_table(messy_fleet(seed, days=4, interval_s=900)).to_pandas()
    return frame.assign(interval_s=900).sort_values("timestamp", kind="stable"), {}


def without_intervals(seed):
    return with_gaps(clean(seed), seed).drop(columns="interval_s"), {}


def local_ends(start):
    def feed(seed):
        frame = clean(seed, start)
        ends = frame["timestamp"] + pd.to_timedelta(frame.pop("interval_s"), unit="s")
        frame["timestamp"] = ends.dt.tz_convert(VIENNA).dt.tz_localize(None)
        return frame, {"timezone": VIENNA, "stamp": "end"}

    return feed


def registers(seed):
    frame = clean(seed).drop(columns="interval_s")
    frame["register_kwh"] = frame.pop("kwh").groupby(frame["meter_id"]).cumsum() + 500
    frame.loc[150, "register_kwh"] = 0
    return with_gaps(frame, seed), {}


def tariff_registers(seed):
    frame = clean(seed).drop(columns="interval_s")
    kwh = frame.pop("kwh")
    is_day = frame["timestamp"].dt.hour.between(6, 21)
    for name, is_counting in {"day": is_day, "night": ~is_day}.items():
        frame[name] = (kwh * is_counting).groupby(frame["meter_id"]).cumsum() + 500
    return frame, {"cumulative": True, "unit": "kWh", "value_column": ["day", "night"]}


def mean_power(seed):
    return without_intervals(seed)[0].rename(columns={"kwh": "kw"}), {"stamp": "end"}


def power_samples(seed):
    frame = clean(3 * seed).drop(columns="interval_s").rename(columns={"kwh": "kw"})
    delays = np.random.default_rng(seed).integers(120, 780, len(frame))
    return frame.assign(timestamp=frame["timestamp"] + pd.to_timedelta(delays, unit="s")), {}


def channels(seed):
    frame = clean(seed)
    both = pd.concat([frame.assign(channel="import"), frame.assign(channel="export", kwh=frame["kwh"][::-1].array / 4)])
    return both.sort_index(kind="stable"), {}


def labelled_tariffs(seed):
    frame = clean(seed)
    parts = [frame.assign(label=label, kwh=frame["kwh"] / share) for label, share in {"a": 1, "b": 2, "out": 4}.items()]
    keywords = {"channel_column": "label", "import_channel": ["a", "b"], "export_channel": "out"}
    return pd.concat(parts).sort_index(kind="stable"), keywords


FEEDS = {
    "dirty": dirty,
    "without intervals": without_intervals,
    "ends in autumn": local_ends(AUTUMN),
    "ends in spring": local_ends(SPRING),
    "registers": registers,
    "tariff registers": tariff_registers,
    "mean power": mean_power,
    "power samples": power_samples,
    "channels": channels,
    "labelled tariffs": labelled_tariffs,
}


def staggered(frame, rng):
    """Delay each meter's readings by hours of its own."""
    delays = {meter_id: rng.integers(0, len(frame) // 3) for meter_id in frame["meter_id"].unique()}
    arrivals = np.arange(len(frame)) + frame["meter_id"].map(delays).to_numpy()
    return frame.iloc[arrivals.argsort(kind="stable")]


def cut_anywhere(frame, rng):
    """The first rows come one by one, and so do some later ones."""
    cuts = rng.integers(0, len(frame), 25)
    bounds = sorted({*range(10), *cuts, *(cuts + 1), len(frame)})
    return [frame[first:end] for first, end in pairwise(bounds)]


def fed_in_pieces(pieces, rng, **keywords):
    live = metercast.Forecaster(**keywords)
    forecasts = []
    for piece in pieces:
        forecasts.append(live.update(piece))
        if rng.random() < 0.1:
            live.save("state")
            live = metercast.Forecaster.load("state")
    return pd.concat(forecasts)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.sampled
def test_pieces_give_the_forecasts_of_the_whole_and_of_the_command(cli, feed, seed):
    frame, keywords = FEEDS[feed](seed)
    keywords["horizon"] = 2
    frame.to_csv("in.csv", index=False)
    Path("settings.yaml").write_text(json.dumps(keywords))
    assert cli("forecast", "in.csv", "--config", "settings.yaml", "--output", "out.parquet").status == 0
    wanted = pd.read_parquet("out.parquet")
    assert_same_forecasts(metercast.forecast(frame, **keywords), wanted)
    rng = np.random.default_rng(seed)
    pieces = cut_anywhere(staggered(frame, rng) if seed else frame, rng)
    assert_same_forecasts(fed_in_pieces(pieces, rng, **keywords), wanted)


@pytest.mark.parametrize("start", [AUTUMN, SPRING])
def test_local_stamps_may_come_one_by_one_across_a_change_of_the_clocks(start):
    frame, keywords = local_ends(start)(0)
    frame = frame[frame["meter_id"] == frame["meter_id"][0]]
    pieces = [frame[:184], *(frame[row : row + 1] for row in range(184, 224)), frame[224:]]
    got = fed_in_pieces(pieces, np.random.default_rng(0), **keywords)
    assert_same_forecasts(got, metercast.forecast(frame, **keywords))


@pytest.mark.parametrize("seed", range(3))
def test_late_and_repeated_readings_count_as_in_the_service(seed):
    feed = messy_fleet(seed, days=4, interval_s=900)
    feed.rows["interval_s"] = 900
    rng = np.random.default_rng(seed)
    pieces = [rows[rows["start"].argsort(kind="stable")] for rows in cut_anywhere(feed.rows, rng)]
    batches = [Readings(feed.meter_ids, rows) for rows in pieces]
    got = fed_in_pieces([readings_table(batch) for batch in batches], rng)
    assert_same_forecasts(got, forecasts_of(shipped_engine(), *batches))


@pytest.mark.parametrize("column", ["kwh", "register_kwh"])
def test_a_corrected_or_late_day_counts_from_the_next_forecast_on(plain, column):
    right = plain.rename(columns={"kwh": column})
    if column == "register_kwh":
        right[column] = right.groupby("meter_id")[column].cumsum() + 100
    wrong = right[:800].drop(index=range(450, 480))
    wrong.loc[500:780, column] += 0.01
    live = metercast.Forecaster(blend={"baselines": False, "calibrate": False})
    for piece in (wrong, right[500:781], right[450:480], right[700:800]):
        live.update(piece)
    wanted = metercast.forecast(right, latest=True, blend={"baselines": False, "calibrate": False})
    assert_same_forecasts(live.update(right[800:], latest=True), wanted)


def test_rows_without_an_interval_wait_for_their_third_stamp_as_messages_do(plain):
    live = metercast.Forecaster()
    live.update(metercast.read(plain[:-18]))
    assert live.update(plain[-18:-12]).empty
    assert_same_forecasts(live.update(plain[-12:]), metercast.forecast(plain)[-6:])


def one_meters(plain):
    return plain[plain["meter_id"] == "1"].reset_index(drop=True)


@pytest.mark.parametrize("keywords", [{}, {"stamp": "end"}, {"unit": "kW"}])
def test_many_repeats_of_one_row_do_not_silence_a_meter(plain, keywords):
    frame = one_meters(plain).rename(columns={"kwh": "value"})
    keywords = {"unit": "kWh"} | keywords
    pieces = [
        frame[:200],
        *[frame[199:200]] * 20,
        frame.loc[[199] * 20],
        *(frame[row : row + 1] for row in range(200, 212)),
    ]
    got = fed_in_pieces(pieces, np.random.default_rng(0), **keywords)
    assert_same_forecasts(got, metercast.forecast(frame[:212], **keywords))


def test_a_batch_with_a_wrong_year_does_not_take_over_the_tail():
    frame, keywords = local_ends(AUTUMN)(0)
    frame = frame[frame["meter_id"] == frame["meter_id"][0]]
    wrong = frame[:40].assign(timestamp=frame["timestamp"] + pd.Timedelta("300D"))
    reader = PieceReader(FileSettings(**keywords), {})
    starts = []
    for piece in [frame[:150], wrong, *(frame[row : row + 1] for row in range(150, 220))]:
        read = reader.read([as_input(piece, "readings")])
        reader.accept(read)
        starts += read.readings.rows["start"].tolist()
    assert starts[190:] == [AUTUMN.timestamp() + 900 * row for row in range(150, 220)]


@pytest.mark.parametrize("kwh", [0.25, None])
@pytest.mark.parametrize("repeated", [193, 194, 195, 197])
def test_a_row_that_comes_twice_in_the_autumns_repeated_hour_is_a_repeat(repeated, kwh):
    stamps = pd.date_range(AUTUMN, periods=210, freq="15min")  # Row 192 is the first 02:00, and 196 the second.
    values = kwh or np.random.default_rng(0).uniform(0, 1, len(stamps))
    frame = pd.DataFrame({"timestamp": stamps.tz_convert(VIENNA).tz_localize(None), "kwh": values})
    wanted = metercast.forecast(frame.assign(timestamp=stamps), timezone=VIENNA)
    rows = sorted([*range(188, 210), repeated])
    pieces = [frame[:188], *(frame[row : row + 1] for row in rows)]
    assert_same_forecasts(fed_in_pieces(pieces, np.random.default_rng(0), timezone=VIENNA), wanted)
    assert_same_forecasts(metercast.forecast(pd.concat(pieces), timezone=VIENNA), wanted)


@pytest.mark.parametrize("keywords", [{}, {"export_channel": "export"}])
def test_import_waits_for_an_export_that_has_not_been_seen_yet(plain, keywords):
    imports = one_meters(plain)[:48].assign(channel="import", interval_s=900)
    exports = imports.assign(channel="export", kwh=0.5)
    live = metercast.Forecaster(**keywords)
    assert live.update(imports[:44]).empty
    live.update(exports[:44])
    assert live.update(imports[44:]).empty
    assert live.update(exports[44:])["last_hour_kwh"].item() == pytest.approx(imports["kwh"][44:].sum() - 2)


def test_only_rows_that_need_their_neighbours_are_kept(plain):
    totals = plain.assign(kwh=plain.groupby("meter_id")["kwh"].cumsum())
    for frame, keywords, most_rows in [
        (plain, {}, 0),
        (totals, {"cumulative": True}, 0),
        (plain, {"stamp": "end"}, 20),
    ]:
        live = metercast.Forecaster(**keywords)
        live.update(frame[:-12])
        live.update(frame[-12:])
        assert sum(map(len, live._pieces.tails.values())) <= 3 * most_rows * ROW.itemsize


def test_an_update_without_a_complete_hour_gives_an_empty_table_of_the_same_types(plain):
    live = metercast.Forecaster()
    types = metercast.forecast(plain).dtypes
    for nothing in (None, [], plain[:0], plain[:3]):
        assert live.update(nothing).dtypes.equals(types)
        assert live.update(nothing, weather=weather_of(0, 0)).empty


def test_a_caller_may_change_what_an_update_returned(plain):
    live = metercast.Forecaster()
    first = live.update(plain[:12])
    first.loc[0, ["meter_id", "target_start", "kwh"]] = ["x", AUTUMN, 0]
    first.columns.name = "mine"
    assert first.loc[0, "target_start"] == AUTUMN
    assert live.update(plain[12:24]).columns.name is None


def test_a_reading_that_comes_too_late_is_pointed_out(plain):
    live = metercast.Forecaster()
    live.update(plain)
    with pytest.warns(metercast.DataWarning, match="1 readings were not used: the reading is too old"):
        live.update(plain[:1].assign(kwh=9))


@pytest.mark.parametrize("latest", [False, True])
def test_forecasts_outlast_a_warning_that_is_made_an_error(plain, latest):
    live = metercast.Forecaster()
    live.update(plain[:-36])
    with warnings.catch_warnings(action="error"), pytest.raises(metercast.DataWarning):
        live.update([plain[:1].assign(kwh=9), plain[-36:-12]], latest=latest)
    wanted = metercast.forecast(plain)
    assert_same_forecasts(live.update(plain[-12:], latest=latest), wanted[-3:] if latest else wanted[-9:])
    assert live.update().empty


def test_readings_can_be_given_again_after_an_interrupt(plain, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    live = metercast.Forecaster()
    live.update(plain[:-12])
    with monkeypatch.context() as patch:
        patch.setattr("metercast.stream.engine.Engine.step", interrupt)
        with pytest.raises(KeyboardInterrupt):
            live.update(plain[-12:])
    assert_same_forecasts(live.update(plain[-12:]), metercast.forecast(plain, latest=True))


def test_a_model_that_fails_is_pointed_out_each_time(plain, monkeypatch):
    live = metercast.Forecaster()
    live.update(plain[:-24])
    monkeypatch.setattr(live._run.model, "predict", lambda windows, hours: np.nan)
    for hour in (plain[-24:-12], plain[-12:]):
        with pytest.warns(metercast.DataWarning, match="3 model_error: the model failed"):
            assert set(live.update(hour)["basis"]) == {"model_error"}


def weather_of(first_hour, end_hour):
    hours = np.arange(first_hour, end_hour)
    stamps = pd.to_datetime(T0 + 3600 * hours, unit="s", utc=True)
    return pd.DataFrame({"station": "s", "timestamp": stamps, "temperature_c": hours % 24 - 5.5})


def test_a_refused_update_changes_nothing(plain):
    keywords = {"weather_station": "s", "limits": {"meters": 3}}
    live = metercast.Forecaster(**keywords)
    before = live.update(plain[:400])
    wrong = plain[400:].assign(kwh=7.5)
    for readings, weather, message in [
        ([wrong, wrong.assign(kwh="much")], weather_of(0, 72), "not a number"),
        (wrong, weather_of(0, 72).assign(timestamp="noon"), "not RFC 3339"),
        (wrong.replace({"meter_id": {"3": "4"}}), weather_of(0, 72), "over 3 meters"),
        (plain.assign(kwh=plain["kwh"].cumsum()), None, "only ever rise"),
    ]:
        with pytest.raises(metercast.InputError, match=message):
            live.update(readings, weather=weather)
    assert_same_forecasts(pd.concat([before, live.update(plain[400:])]), metercast.forecast(plain, **keywords))


def test_a_stray_stamp_costs_no_forecast(plain):
    live = metercast.Forecaster()
    stray = plain[-145:-144].assign(timestamp=plain["timestamp"].iloc[-145] + pd.Timedelta("11h"), kwh=9)
    first = [live.update(plain[:-144]), live.update(stray)]
    with pytest.warns(metercast.DataWarning, match="1 readings"):
        rest = live.update(plain[-144:])
    assert_same_forecasts(pd.concat([*first, rest]), metercast.forecast(plain))
