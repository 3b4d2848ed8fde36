"""The engine with the shipped model. A forecast may depend on its own meter's earlier messages, and nothing else."""

import numpy as np
import pandas as pd
import pytest

from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import IMPORT, Readings
from tests.support.engines import forecasts_of, shipped_engine
from tests.support.feeds import H0, T0, fleet, messy_fleet, series
from tests.support.forecasts import VALUES, assert_same_forecasts

SEEDS = range(12)


class Stub:
    name = "stub@1"

    def __init__(self, forecast):
        self._forecast = forecast

    def predict(self, windows, horizon):
        return np.broadcast_to(np.float32(self._forecast()), (windows.size, horizon, 4))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("future", ["deleted", "changed"])
@pytest.mark.sampled
def test_the_future_does_not_change_a_forecast(seed, future):
    rng = np.random.default_rng(seed)
    readings = fleet(4, 25, seed)
    rows = readings.rows[rng.random(len(readings)) > 0.01]
    rows["value"][rng.random(len(rows)) < 0.005] = 65535
    cut = T0 + int(rng.integers(2, 24 * 24)) * 3600
    # The hour before the cut is whole, so no later reading is needed to close it.
    past = np.concatenate(
        [rows[rows["start"] < cut - 3600], readings.rows[(cut - 1 - readings.rows["start"]) // 3600 == 0]]
    )
    later = rows[rows["start"] >= cut]
    other = later[:0] if future == "deleted" else later[rng.random(len(later)) > 0.3]
    other["value"] = rng.normal(0, 500, len(other))
    other["temperature_c"] = 40
    engine = shipped_engine(horizon=3)
    wanted, got = (
        forecasts_of(engine, Readings(readings.meter_ids, np.concatenate([past, rest]))) for rest in (later, other)
    )

    def made_by_then(table):
        return table[
            table["target_start"] - pd.to_timedelta(table["horizon"] - 1, "h") <= pd.Timestamp(cut, unit="s", tz="UTC")
        ]

    assert made_by_then(wanted)["target_start"].max().timestamp() == cut + 2 * 3600
    assert_same_forecasts(made_by_then(got), made_by_then(wanted))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sampled
def test_batch_boundaries_do_not_change_a_forecast(seed):
    readings = messy_fleet(seed)
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(readings), 40))
    parts = [Readings(readings.meter_ids, rows) for rows in np.split(readings.rows, cuts)]
    assert_same_forecasts(forecasts_of(shipped_engine(batch_size=16), *parts), forecasts_of(shipped_engine(), readings))


@pytest.mark.parametrize("seed", SEEDS)
def test_other_meters_and_partitions_do_not_change_a_forecast(seed):
    readings = messy_fleet(seed)
    engine = shipped_engine()
    apart = [Readings(readings.meter_ids, readings.rows[readings.rows["meter"] == meter]) for meter in range(4)]
    together = forecasts_of(engine, readings)
    assert_same_forecasts(engine.step((MeterStore(), part) for part in apart).forecasts.to_pandas(), together)
    assert np.isfinite(together[VALUES]).all(axis=None)
    assert (together[VALUES[1:]].diff(axis=1).iloc[:, 1:] >= 0).all(axis=None)


def test_a_meter_with_little_history_gets_a_fallback_that_says_so():
    kwh = np.random.default_rng(0).uniform(0.5, 1.5, 26).round(2)
    forecasts = forecasts_of(shipped_engine(), Readings(["m"], series(kwh, 3600)))
    assert list(forecasts["basis"]) == ["short_history"] * 23 + ["model"] * 3
    assert list(forecasts["model"].str.partition("@")[0]) == ["baselines"] * 23 + ["hybrid"] * 3
    assert list(forecasts["q50"][:23]) == list(forecasts["last_hour_kwh"][:23]) == list(kwh[:23])
    assert (forecasts["q10"] < forecasts["q90"]).all()


@pytest.mark.parametrize("failure", [lambda: 1 / 0, lambda: np.nan, lambda: np.inf])
def test_a_failing_model_falls_back_to_the_baselines(failure):
    forecasts = forecasts_of(shipped_engine(Stub(failure)), Readings(["m"], series(2 + np.eye(30)[12] / 1000, 3600)))
    assert list(forecasts["basis"][23:]) == ["model_error"] * 7
    np.testing.assert_allclose(forecasts["kwh"], 2, atol=0.002)


def test_the_blend_leaves_a_model_that_a_baseline_beats():
    day = np.random.default_rng(0).uniform(1, 3, 24)
    forecasts = forecasts_of(
        shipped_engine(Stub(lambda: [9, 8, 9, 10])), Readings(["m"], series(np.tile(day, 4), 3600))
    )
    np.testing.assert_allclose(forecasts["q50"][-25:-1], day, rtol=1e-3)


@pytest.mark.parametrize("half_width", [0.7, 2.5])
def test_calibration_mends_the_interval_and_the_bias(half_width):
    kwh = np.random.default_rng(0).normal(10, 1, 5000)
    model = Stub(lambda: [10.5, 10 - half_width, 10, 10 + half_width])
    forecasts = forecasts_of(shipped_engine(model), Readings(["m"], series(kwh, 3600)))[2000:-1]
    assert ((forecasts["q10"] <= kwh[2001:]) & (kwh[2001:] <= forecasts["q90"])).mean() == pytest.approx(0.8, abs=0.02)
    assert forecasts["kwh"].mean() == pytest.approx(10, abs=0.05)


def test_each_horizon_is_published_once_from_the_given_time():
    engine = shipped_engine(horizon=48, publish_from=T0 + 60 * 3600)
    forecasts = forecasts_of(engine, Readings(["m"], series(np.ones(50), 3600)))
    rows = {
        ((start.timestamp() - T0) / 3600, ahead) for start, ahead in forecasts[["target_start", "horizon"]].to_numpy()
    }
    assert len(forecasts) == len(rows)
    assert rows == {(origin + ahead, ahead) for origin in range(50) for ahead in range(1, 49) if origin + ahead >= 60}


def test_the_outlook_starts_at_the_last_known_hour_and_needs_one():
    engine = shipped_engine()
    waiting = MeterStore()
    forecasts_of(engine, Readings(["m"], series(np.ones(10), 3600, channel=IMPORT)), store=waiting)
    assert engine.outlook(waiting, 24) is None

    store = MeterStore()
    published = forecasts_of(engine, Readings(["m"], series([1, 2] * 20 + [np.nan] * 8, 3600)), store=store)
    windows, forecasts, _ = engine.outlook(store, 24)
    assert windows.origin == H0 + 42  # Three hours were filled in.
    np.testing.assert_allclose(forecasts[0], published[VALUES].iloc[-1], rtol=1e-6)


def test_scores_pair_each_forecast_with_its_real_outcome():
    kwh = np.random.default_rng(0).uniform(1, 2, 40)
    kwh[35] = np.nan
    step = shipped_engine().step([(MeterStore(), Readings(["m"], series(kwh, 3600)))])
    (scores,) = step.scores
    hours = np.delete(np.arange(1, 40), 34)
    np.testing.assert_allclose(scores.actual, kwh[hours], rtol=1e-6)
    np.testing.assert_allclose(scores.published, step.forecasts.to_pandas()[VALUES].iloc[hours - 1], rtol=1e-6)
    np.testing.assert_allclose(scores.medians["yesterday"][23:], kwh[hours[23:] - 24], rtol=1e-6)
