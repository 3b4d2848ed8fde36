import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from metercast.consumers.progress import Progress
from metercast.consumers.worker.transaction import Committed
from metercast.models.devices import CPU
from metercast.models.folder import load_model
from metercast.models.hybrid.dense import CPU_CHUNK
from metercast.models.hybrid.model import HybridModel
from metercast.models.hybrid.network import Hybrid, HybridSettings
from metercast.models.interface import Budget
from metercast.models.online.challengers import challengers
from metercast.models.online.drift import Drift
from metercast.models.registry import PRETRAINED
from metercast.models.settings import OnlineSettings
from metercast.models.training.augment import to_fleet
from metercast.models.training.pretraining import Source, pretrain
from metercast.models.training.validation import hold_out, validation_error
from metercast.monitoring.metrics import Metrics
from metercast.settings import Settings
from metercast.stream.engine import Scores
from metercast.stream.errors import InputError
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from tests.support.engines import examples_of, forecasts_of, last_window, shipped_engine
from tests.support.environment import ROOT
from tests.support.feeds import DAY_SHAPE, H0, fleet, messy_fleet, series
from tests.support.forecasts import assert_same_forecasts


def test_the_model_card_describes_the_shipped_model():
    assert load_model("hybrid").model.name in (ROOT / "docs/model-card.md").read_text("utf-8")


def test_the_shipped_weights_are_under_2_mb():
    assert sum(path.stat().st_size for path in (PRETRAINED / "hybrid").iterdir()) < 2_000_000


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


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_matches_the_cpu():
    readings = messy_fleet(0)
    on_gpu = load_model("hybrid").on(torch.device("cuda"))
    assert_same_forecasts(*(forecasts_of(shipped_engine(model, horizon=6), readings) for model in (on_gpu, None)))


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("weights.safetensors", lambda content: content[:1000], "damaged"),
        ("model.json", lambda content: content[:20], "damaged"),
        ("model.json", lambda content: content.replace(b'"heads": 4', b'"heads": 400000'), "damaged"),
        ("model.json", lambda content: content.replace(b'"format": 1', b'"format": 2'), "upgrade metercast"),
    ],
)
def test_a_broken_folder_is_refused(tmp_path, name, damage, message):
    folder = shutil.copytree(PRETRAINED / "hybrid", tmp_path / "model")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(InputError, match=message):
        load_model(str(folder))


@pytest.mark.parametrize("most", [50, 10_000])
def test_examples_hold_the_real_hours_that_followed(most):
    kwh = np.random.default_rng(0).uniform(1, 2, (3, 300))
    kwh[:, 100:110] = np.nan
    kwh[1, 200] = 65535
    rows = np.stack([series(kwh[meter], 3600, meter=meter) for meter in range(3)], 1).ravel()
    examples = examples_of(Readings(["a", "b", "c"], rows), most)
    real = np.pad(np.where(kwh > 2, np.nan, kwh), [(0, 0), (0, 48)], constant_values=np.nan)
    hours = examples.windows.origin[:, None] - H0 + np.arange(1, 49)
    np.testing.assert_allclose(examples.targets, real[examples.windows.row[:, None], hours], rtol=1e-6)
    assert 0.9 * min(most, 800) < examples.size <= most
    assert np.ptp(hours[:, 0]) > 200

    training, validation = examples.split(H0 + 150)
    assert np.isnan(training.targets[training.windows.origin[:, None] + np.arange(1, 49) >= H0 + 150]).all()
    assert validation.windows.origin.min() + 1 >= H0 + 150


def test_pretraining_learns_from_nothing():
    torch.manual_seed(0)
    network = Hybrid(HybridSettings(16, 2, 32, 1, 32))
    unseen = examples_of(fleet(20, 20, seed=1))
    before = validation_error(HybridModel(network), unseen)
    sources = [Source(to_fleet([fleet(30, 30)]), 1, "UTC", "CH")]
    assert validation_error(HybridModel(pretrain(network, sources, 150, CPU, 0, lambda: None)), unseen) < 0.8 * before


def test_fine_tuning_learns_what_the_shipped_model_does_not_know(monkeypatch):
    # A five-hour cycle with noise: nothing that days or weeks explain.
    rng = np.random.default_rng(0)
    kwh = np.tile([1, 4, 1, 1, 2.5], 200) + rng.normal(0, 0.05, (4, 1000))
    readings = Readings(list("abcd"), np.concatenate([series(kwh[meter], 3600, meter=meter) for meter in range(4)]))
    # A clock that ticks with each step, so that the machine's speed does not matter.
    steps = []
    monkeypatch.setattr("metercast.models.modules.time", SimpleNamespace(monotonic=lambda: len(steps)))
    model = load_model("hybrid").model
    (training, validation) = hold_out(examples_of(readings))
    before = validation_error(model, validation)
    model.fit(training, validation, Budget(deadline=100, on_step=steps.append))
    assert len(steps) == 100
    assert validation_error(model, validation) < 0.8 * before


def errors_of(readings):
    engine = shipped_engine(challengers=challengers(OnlineSettings(holt_winters=True, snarimax=True)))
    scores = engine.step([(MeterStore(), readings)]).scores
    return {
        name: np.concatenate([np.abs(part.medians[name] - part.actual) / part.scale for part in scores])
        for name in scores[0].medians
    }


def test_rivers_learners_beat_the_last_hour_despite_gaps_and_faults():
    rng = np.random.default_rng(0)
    kwh = np.tile(DAY_SHAPE * 50, (6, 40)) + rng.normal(0, 2, (6, 960))
    kwh[rng.random(kwh.shape) < 0.01] = np.nan
    kwh[:, 500:520] = np.nan
    kwh[0, 700] = 65535
    rows = np.stack([series(kwh[meter], 3600, meter=meter) for meter in range(6)], 1).ravel()
    errors = {name: values[-1000:].mean() for name, values in errors_of(Readings(list("abcdef"), rows)).items()}
    assert max(errors["linear"], errors["holt_winters"], errors["snarimax"]) < 0.6 * errors["last_hour"]


def test_rivers_learners_do_not_see_the_hour_they_forecast():
    errors = errors_of(Readings(["m"], series(np.random.default_rng(0).uniform(1, 2, 1500), 3600)))
    # On pure noise, nothing can be better than 0.75 of the mean change.
    assert min(errors[name][-1000:].mean() for name in ("linear", "holt_winters", "snarimax")) > 0.7


@pytest.mark.parametrize(("factor", "signals"), [(1, False), (0.3, False), (3, True)])
def test_drift_is_a_lasting_rise_of_the_error(factor, signals):
    drift = Drift()
    rng = np.random.default_rng(0)
    rises = 0
    for hour in range(600):
        misses = rng.normal(0, 0.7, 50) * (factor if hour > 576 else 1)
        drift.add(Scores([], np.full(50, H0 + hour), misses, np.ones(50), np.zeros((50, 4)), {}))
        rises += drift.judge(H0 + hour + 1)
    assert rises == signals


def test_rivers_learners_survive_a_change_of_size_and_a_long_gap():
    rng = np.random.default_rng(0)
    kwh = np.repeat([0.001, 1, np.nan, 1], [60, 200, 300, 200]) * rng.uniform(0.5, 1.5, 760)
    errors = errors_of(Readings(["m"], series(kwh, 3600)))
    assert max(errors[name][-100:].mean() for name in ("holt_winters", "snarimax")) < 1.5


def test_live_scores_count_on_a_batched_feed():
    rows = series(np.random.default_rng(0).uniform(1, 2, 100), 3600, ends_message=np.arange(100) % 4 == 3)
    step = shipped_engine(challengers=challengers(OnlineSettings())).step([(MeterStore(), Readings(["m"], rows))])
    metrics = Metrics(Settings(), Progress(1))
    metrics.committed(Committed(step, [], {}))
    assert metrics.registry.get_sample_value("metercast_scored_forecasts_total", {"forecaster": "published"}) == 19


def test_a_whole_chunk_gives_what_its_windows_give_alone():
    model = load_model("hybrid").model
    windows = examples_of(fleet(12, 6)).windows.take(slice(CPU_CHUNK))
    halves = [model.predict(windows.take(rows), 3) for rows in (slice(500), slice(500, None))]
    assert windows.size == CPU_CHUNK
    np.testing.assert_allclose(model.predict(windows, 3), np.concatenate(halves), rtol=1e-4, atol=1e-4)
