"""A model is tried before it is used: on built-in windows, and on its device."""

import numpy as np
import pandas as pd
import pytest
import torch

import metercast
from metercast.models import devices
from metercast.models.folder import load_model, save_model
from metercast.models.hybrid.model import HybridModel
from metercast.models.registry import ARCHITECTURES
from metercast.models.trial import open_model
from metercast.stream.errors import InputError
from tests.support.environment import ROOT
from tests.support.models import save_changed

TREES = ROOT / "tests/fixtures/point-models-1/lightgbm"


@pytest.mark.parametrize("name", sorted(set(ARCHITECTURES) - {"hybrid"}))
def test_a_folder_of_version_0_2_passes(name):
    folder = str(ROOT / "tests/fixtures/point-models-1" / name)
    assert open_model(folder, "cpu", pytest.fail).model.name == load_model(folder).model.name


@pytest.mark.parametrize(("lowest", "highest"), [(1000, 1001), (-50, -40), (2e6, 3e6), (0, 0)])
def test_a_model_that_suits_only_a_narrow_range_of_load_passes(tmp_path, lowest, highest):
    card, model = load_model(str(TREES))
    model.restore(model.weights() | {"load": np.array([lowest, highest, highest, 1, 1], float)})
    card.preprocessing = {"scaling": "min-max"}
    save_model(tmp_path, card, model)
    assert open_model(str(tmp_path), "cpu", pytest.fail).model.suited_kwh == (lowest, highest)


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize(("source", "array"), [("hybrid", "head.ahead"), (TREES, "offsets"), (TREES, "learner.number")])
def test_one_weight_that_is_not_finite_is_refused_though_the_next_hour_does_not_use_it(tmp_path, source, array, value):
    save_changed(source, tmp_path, array, value, place=-1)
    with pytest.raises(InputError, match=f"infinite or not numbers, in {array}"):
        open_model(str(tmp_path), "cpu", pytest.fail)


def test_finite_weights_that_overflow_are_refused(tmp_path):
    save_changed("hybrid", tmp_path, "context.weight", 3e38)
    with pytest.raises(InputError, match="forecasts are not numbers"):
        open_model(str(tmp_path), "cpu", pytest.fail)


@pytest.fixture
def gpu_without_kernels(monkeypatch):
    """PyTorch's meta device stands in. Like such a GPU, it takes tensors and gives no result."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "GPU", torch.device("meta"))


def fails(*_):
    raise RuntimeError("CUDA error: no kernel image is available\nfor execution on the device")


def miscalculates(windows, horizon):
    return np.zeros((windows.size, horizon, 4), np.float32)


@pytest.mark.usefixtures("gpu_without_kernels")
@pytest.mark.parametrize(("on_gpu", "cause"), [(fails, "no kernel image is available for"), (miscalculates, "differ")])
def test_a_gpu_that_fails_only_with_this_model_is_given_up(monkeypatch, on_gpu, cause):
    predict = HybridModel.predict
    monkeypatch.setattr(devices, "_compute_on", lambda _: None)
    monkeypatch.setattr(
        HybridModel,
        "predict",
        lambda self, *given: predict(self, *given) if self.device == devices.CPU else on_gpu(*given),
    )
    warnings = []
    model = open_model("hybrid", "auto", warnings.append).model
    assert {model.device, *(weight.device for weight in model.network.parameters())} == {devices.CPU}
    assert len(warnings) == 1
    assert cause in warnings[0]
    with pytest.raises(InputError, match=f"cuda was asked for.*{cause}"):
        open_model("hybrid", "cuda", pytest.fail)


@pytest.mark.usefixtures("gpu_without_kernels")
@pytest.mark.parametrize(
    "command",
    [
        "run",
        "demo",
        "forecast in.csv --output out.csv",
        "backtest in.csv --from 2026-01-07",
        "train in.csv --output out",
        "train in.csv --model gru --output out",
        "pretrain . --output out",
        "reproduce sfba-mlp .",
    ],
)
def test_every_command_fails_on_a_broken_gpu_that_was_asked_for(cli, monkeypatch, command):
    monkeypatch.setattr("metercast.cli.commands.run.connect", pytest.fail)
    readings().to_csv("in.csv", index=False)
    result = cli(*command.split(), "--set=device=cuda")
    assert result.status == 2
    assert "cuda was asked for, but PyTorch cannot compute on the GPU" in result.err


def readings():
    stamps = pd.date_range("2026-01-05", periods=72, freq="h", tz="UTC")
    return pd.DataFrame({"meter_id": "m", "timestamp": stamps, "kwh": 1.5 + np.sin(np.arange(72))})


@pytest.mark.usefixtures("gpu_without_kernels")
def test_auto_falls_back_to_the_cpu_and_says_so(cli):
    readings().to_csv("in.csv", index=False)
    result = cli("forecast", "in.csv", "--output", "out.csv")
    assert (result.status, result.err.count("using the CPU")) == (0, 1)
    assert pd.read_csv("out.csv")["basis"].iloc[-1] == "model"

    with pytest.warns(metercast.DataWarning, match="using the CPU"):
        assert metercast.forecast(readings())["basis"].iloc[-1] == "model"
    with pytest.warns(metercast.DataWarning, match="using the CPU"):
        live = metercast.Forecaster()
    assert live.update(readings())["basis"].iloc[-1] == "model"
    with pytest.raises(InputError, match="cuda was asked for"):
        metercast.Forecaster(device="cuda")
