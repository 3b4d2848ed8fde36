"""What the shipped network forecasts."""

import numpy as np
import pytest
import torch

from metercast.models.devices import CPU
from metercast.models.folder import load_model
from metercast.models.hybrid.dense import CPU_CHUNK
from tests.support.engines import examples_of, forecasts_of, last_window, shipped_engine
from tests.support.feeds import DAY_SHAPE, fleet, messy_fleet
from tests.support.forecasts import assert_same_forecasts


@pytest.mark.parametrize("offset", [0, -2], ids=["load", "export"])
def test_the_shipped_model_continues_a_daily_pattern_for_two_days(offset):
    medians = load_model("hybrid").on(CPU).predict(last_window(np.tile(DAY_SHAPE + offset, 30)), 48)[0, :, 2]
    assert np.abs(medians - np.tile(DAY_SHAPE + offset, 2)).mean() < 0.05


def test_a_flat_and_a_grid_of_one_shape_get_one_forecast():
    kwh = np.tile(DAY_SHAPE, 20) * np.random.default_rng(0).uniform(0.8, 1.2, 480)
    model = load_model("hybrid").on(CPU)
    np.testing.assert_allclose(model.predict(last_window(kwh * 1e7), 4), model.predict(last_window(kwh), 4) * 1e7, 1e-4)


@pytest.mark.parametrize("level", [0, 3.5])
def test_a_constant_load_stays_constant(level):
    np.testing.assert_allclose(load_model("hybrid").on(CPU).predict(last_window([level] * 400), 24), level, atol=0.02)


def test_a_whole_chunk_gives_what_its_windows_give_alone():
    model = load_model("hybrid").model
    windows = examples_of(fleet(12, 6)).windows.take(slice(CPU_CHUNK))
    halves = [model.predict(windows.take(rows), 3) for rows in (slice(500), slice(500, None))]
    assert windows.size == CPU_CHUNK
    np.testing.assert_allclose(model.predict(windows, 3), np.concatenate(halves), rtol=1e-4, atol=1e-4)


def test_the_hybrids_attention_goes_to_the_day_that_is_like_today():
    model = load_model("hybrid").model
    shares = {}
    for days_back in (3, 5):
        kwh = np.tile(DAY_SHAPE, (21, 1))
        kwh[[-1, -1 - days_back]] = DAY_SHAPE[::-1] * 2
        shares[days_back] = model.attention(last_window(kwh.ravel()[:-4]))
        assert shares[days_back].sum() == pytest.approx(1)
    assert shares[3][2] > 2 * shares[5][2]
    assert shares[5][4] > 2 * shares[3][4]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_matches_the_cpu():
    readings = messy_fleet(0)
    on_gpu = load_model("hybrid").on(torch.device("cuda"))
    assert_same_forecasts(*(forecasts_of(shipped_engine(model, horizon=6), readings) for model in (on_gpu, None)))
