"""Flat meters, which the model does not serve."""

import numpy as np
import pytest

from metercast.stream.readings import Readings
from tests.support.engines import forecasts_of, shipped_engine
from tests.support.feeds import DAY_SHAPE, hourly_fleet, series
from tests.support.forecasts import VALUES


def basis_of(kwh):
    return forecasts_of(shipped_engine(), Readings(["m"], series(kwh, 3600)))


@pytest.mark.parametrize("level", [0, 0.7])
def test_a_flat_meter_is_flagged_after_a_day_and_until_it_moves(level):
    table = basis_of(np.concatenate([np.tile(DAY_SHAPE, 3), [level] * 30, DAY_SHAPE]))
    flat = table[table["basis"] == "flatline"]
    assert list(flat.index) == list(range(72 + 23, 72 + 30))
    np.testing.assert_allclose(flat[VALUES], level, atol=0.01)


def test_a_works_that_shuts_every_weekend_is_not_flat():
    table = basis_of(np.tile(np.concatenate([np.tile(DAY_SHAPE, 5), np.zeros(48)]), 3))
    assert "flatline" not in set(table["basis"][168:])


def test_a_dead_sensor_that_jitters_is_a_flatline():
    kwh = np.append(np.tile(DAY_SHAPE, 7), np.random.default_rng(0).uniform(0, 0.002, 48))
    forecasts = forecasts_of(shipped_engine(), hourly_fleet([kwh]))
    assert set(forecasts["basis"][8 * 24 - 1 :]) == {"flatline"}
    assert forecasts["q90"][8 * 24 - 1 :].max() < 0.01


def test_a_generator_is_not_forecast_to_import():
    kwh = np.tile(np.minimum(1.5 - DAY_SHAPE, 0) * 800, 7)
    forecasts = forecasts_of(shipped_engine(horizon=24), hourly_fleet([kwh]))
    assert forecasts["q90"][24 * 24 :].max() == 0
