"""What every model in the registry must do."""

import json
import random

import numpy as np
import pytest
import torch

from metercast.models.devices import CPU, choose_device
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

pytestmark = pytest.mark.slow  # these train models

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


def small_start(name, seed=0):
    options = {key: value for key, value in SMALL.items() if hasattr(parse_options(name, {}), key)}
    return starting_point(name, {} if name == "hybrid" else options, PreprocessingSettings(), seed)


def global_state():
    """Return what a library must leave as its caller set it."""
    backends = torch.backends
    _, numpy_keys, numpy_position, *_ = np.random.get_state()  # noqa: NPY002
    return {
        "torch": torch.get_rng_state().tolist(),
        "cuda": [state.tolist() for state in torch.cuda.get_rng_state_all()],
        "numpy": (numpy_keys.tolist(), numpy_position, np.geterr()),
        "python": random.getstate(),
        "threads": (torch.get_num_threads(), torch.get_num_interop_threads()),
        "modes": (torch.is_grad_enabled(), torch.are_deterministic_algorithms_enabled()),
        "defaults": (torch.get_default_dtype(), torch.get_default_device()),
        "mkldnn": (backends.mkldnn.enabled, backends.mkldnn.deterministic, backends.mkldnn.fp32_precision),
        "cudnn": (backends.cudnn.enabled, backends.cudnn.benchmark, backends.cudnn.deterministic),
        "precision": [
            part.fp32_precision
            for part in (backends.cudnn, backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul)
        ],
    }


@pytest.fixture(scope="module", params=ARCHITECTURES)
def saved(request):
    name = request.param
    start = small_start(name)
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


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_it_follows_its_own_seed_and_changes_nothing_global(name, tmp_path):
    examples = examples_of(known_signal(0, days=6))
    device = choose_device("auto", pytest.fail)

    def train_load_and_run():
        start = small_start(name, seed=3)
        start.on(device)
        save_model(tmp_path, *train(start, examples, EngineSettings(), Budget(steps=2, seed=3)))
        model = load_model(str(tmp_path)).on(device)
        model.size(examples.windows)
        model.attention(examples.windows)
        return model.predict(examples.windows, 2)

    before = global_state()
    forecasts = train_load_and_run()
    assert global_state() == before

    torch.rand(1, device=device)  # The caller's own draws must not show in the model.
    torch.rand(1)
    np.testing.assert_allclose(train_load_and_run(), forecasts, rtol=1e-4)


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
