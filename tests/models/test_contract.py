"""What every model in the registry must do."""

import json

import numpy as np
import pytest
import torch

from metercast.models.devices import CPU
from metercast.models.folder import load_model, save_model
from metercast.models.interface import Budget
from metercast.models.registry import ARCHITECTURES, parse_options
from metercast.models.settings import PreprocessingSettings
from metercast.models.training.fitting import starting_point, train
from metercast.stream.forecasting.features import SCALE
from metercast.stream.meters.layout import KWH, Q10, Q50, Q90
from metercast.stream.readings import Readings
from metercast.stream.settings import EngineSettings
from tests.support.engines import examples_of, forecasts_of, last_window, shipped_engine
from tests.support.environment import ROOT
from tests.support.feeds import DAY_SHAPE, T0, hourly_fleet, messy_fleet
from tests.support.forecasts import assert_same_forecasts

# Smaller than the papers', where the model has such an option.
SMALL = {
    "width": 24,
    "layers": 1,
    "days": 2,
    "hours": 24,
    "filters": 24,
    "dense": 48,
    "trees": 30,
    "learning_rate": 0.2,
}
STEPS = {"hybrid": 10, "deep-mlp": 1500}


def known_signal(seed, sizes=(0.5, 40, 9000), days=72):
    """One daily shape at very different sizes, with 3% noise."""
    noise = np.random.default_rng(seed).normal(1, 0.03, (len(sizes), 24 * days))
    return hourly_fleet(np.array(sizes)[:, None] * np.tile(DAY_SHAPE, days) * noise)


@pytest.fixture(scope="module", params=ARCHITECTURES)
def saved(request):
    name = request.param
    options = {key: value for key, value in SMALL.items() if hasattr(parse_options(name, {}), key)}
    start = starting_point(name, {} if name == "hybrid" else options, PreprocessingSettings())
    return train(start, examples_of(known_signal(0)), EngineSettings(), Budget(steps=STEPS.get(name, 250)))


@pytest.fixture(scope="module")
def unseen():
    examples = examples_of(known_signal(1, sizes=(1, 500), days=30))
    return examples.take(np.isfinite(examples.targets).all(1) & (examples.windows.origin > T0 // 3600 + 14 * 24))


def test_it_learns_a_known_signal_for_new_meters(saved, unseen):
    forecasts = saved.model.predict(unseen.windows, 48)
    scale = unseen.windows.statistics[:, SCALE, None]
    errors = (np.abs(forecasts[:, :, Q50] - unseen.targets) / scale).mean(0)
    repeated = (np.abs(unseen.windows.load[:, -1:] - unseen.targets) / scale).mean(0)
    assert errors[0] < 0.6 * repeated[0]
    assert errors.mean() < 0.4 * repeated.mean()
    assert np.abs((forecasts[:, 0, KWH] - unseen.targets[:, 0]) / scale[:, 0]).mean() < 0.6 * repeated[0]


def test_its_intervals_are_ordered_and_cover_most_hours(saved, unseen):
    forecasts = saved.model.predict(unseen.windows, 24)
    assert (np.diff(forecasts[:, :, Q10:]) >= 0).all()
    inside = (forecasts[:, :, Q10] <= unseen.targets[:, :24]) & (unseen.targets[:, :24] <= forecasts[:, :, Q90])
    assert 0.65 < inside.mean() < 0.95


def test_it_survives_save_and_load(saved, unseen, tmp_path):
    save_model(tmp_path, *saved)
    loaded = load_model(str(tmp_path))
    assert (loaded.card, loaded.model.name) == (saved.card, saved.model.name)
    np.testing.assert_array_equal(loaded.on(CPU).predict(unseen.windows, 3), saved.model.predict(unseen.windows, 3))


def test_it_is_the_same_alone_in_a_batch_and_at_any_horizon(saved, unseen):
    together = saved.model.predict(unseen.windows, 30)
    for row in range(0, unseen.size, 97):
        alone = saved.model.predict(unseen.windows.take(slice(row, row + 1)), 26)[0]
        assert np.abs(alone - together[row, :26]).max() < 1e-4 * together[row].mean()


@pytest.mark.parametrize("kind", ["gaps", "one day", "zeros", "constant", "export", "weather"])
def test_it_copes_with(saved, kind):
    kwh = np.tile(DAY_SHAPE, 15)
    columns = {"temperature_c": 35, "humidity_pct": 5} if kind == "weather" else {}
    kwh = {"one day": kwh[:24], "zeros": 0 * kwh, "constant": 0 * kwh + 7, "export": kwh - 4}.get(kind, kwh)
    wanted = kwh[:24].copy()
    if kind == "gaps":
        kwh[np.r_[100:250, 330:345, 352]] = np.nan
    forecasts = saved.model.predict(last_window(kwh, **columns), 24)[0]
    assert np.abs(forecasts[:, Q50] - wanted).mean() < max(0.2 * np.ptp(wanted), 0.05)


def test_it_never_sees_the_future(saved):
    readings = messy_fleet(3, meters=2, days=4)
    cut = T0 + 70 * 3600
    changed = readings.rows.copy()
    later = np.arange(len(changed)) >= np.argmax((changed["start"] >= cut) & (changed["start"] < cut + 3600))
    changed["value"][later] *= 3
    engine = shipped_engine(saved.model, horizon=2)
    past = forecasts_of(engine, Readings(readings.meter_ids, changed[~later]))
    assert set(past["basis"]) == {"short_history", "model"}
    assert_same_forecasts(forecasts_of(engine, Readings(readings.meter_ids, changed))[: len(past)], past)


def test_it_states_its_size(saved, unseen):
    parameters, flops = saved.model.size(unseen.windows)
    assert 0 < parameters <= sum(array.size for array in saved.model.weights().values())
    assert flops > 10


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_matches_the_cpu(saved, unseen):
    on_gpu = saved.on(torch.device("cuda")).predict(unseen.windows, 3)
    np.testing.assert_allclose(on_gpu, saved.on(CPU).predict(unseen.windows, 3), rtol=2e-3)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_stored_folder_of_format_1_opens(name):
    folder = ROOT / "tests/fixtures" / ("model-1" if name == "hybrid" else f"point-models-1/{name}")
    window = last_window(np.tile(DAY_SHAPE, 20), temperature_c=12)
    got = load_model(str(folder)).on(CPU).predict(window, 2)
    np.testing.assert_allclose(got[0], json.loads((folder / "expected.json").read_text()), rtol=1e-4)
