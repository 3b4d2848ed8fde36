"""The papers' learners, each against its library or its paper."""

import lightgbm
import numpy as np
import pytest
import torch
import xgboost
from sklearn import ensemble, svm

from metercast.models.interface import Budget
from metercast.models.point.preprocessing import Preprocessor
from metercast.models.settings import PreprocessingSettings
from metercast.models.training.fitting import starting_point, train
from metercast.stream.settings import EngineSettings

MIN_MAX = PreprocessingSettings(scaling="min-max")


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("random-forest", ensemble.RandomForestRegressor(20, random_state=0)),
        ("adaboost", ensemble.AdaBoostRegressor(n_estimators=20, learning_rate=0.01, random_state=0)),
        ("xgboost", xgboost.XGBRegressor(n_estimators=20, max_depth=3, learning_rate=0.1)),
        ("lightgbm", lightgbm.LGBMRegressor(n_estimators=20, verbosity=-1)),
        ("svr", svm.SVR(C=0.1)),
    ],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
def test_stored_arrays_forecast_as_the_library_does(examples, name, reference):
    sample = Preprocessor.fit(PreprocessingSettings(), examples).sample(examples, is_training=True)
    training = sample.take(slice(0, None, 2))
    unseen = sample.history.take(slice(1, None, 2))
    learner = starting_point(name, {} if name == "svr" else {"trees": 20}, PreprocessingSettings()).model.learner
    learner.fit(training, training, Budget())
    wanted = reference.fit(*learner.features_and_targets(training)).predict(learner.features(unseen))
    np.testing.assert_allclose(learner.forecast(unseen)[:, 0, 0], wanted, atol=1e-4)


def test_the_networks_have_their_papers_sizes(examples):
    history = Preprocessor.fit(MIN_MAX, examples).history(examples.windows)[0]
    sizes = {name: starting_point(name, {}, MIN_MAX).model.learner.size(history) for name in ("rcnn-lstm", "sfba-mlp")}
    # PyTorch's LSTMs keep two bias vectors where the paper's keep one.
    assert sizes["rcnn-lstm"].parameters == 295_340 + 3 * 400
    assert sizes["rcnn-lstm"].flops == 2 * (7 * (64 * (7 * 24 + 9 * 64) + 400 * (164 + 200 + 200)) + 128 * 160)
    assert sizes["sfba-mlp"] == (8 * 25 + 25 + 25 + 1, 2 * (8 * 25 + 25))


def test_the_tcn_is_causal_and_reaches_the_first_hour():
    tcn = starting_point("gru-tcn-attention", {}, MIN_MAX).model.learner.tcn
    steps = torch.randn(1, 168, 24)
    for hour in (0, 100):
        changed = (tcn(steps.index_add(1, torch.tensor([hour]), torch.ones(1, 1, 24))) != tcn(steps)).any(2)[0]
        assert changed.tolist() == [step >= hour for step in range(168)]


@pytest.mark.parametrize("parts", ["gru", "tcn", "attention", "gru tcn", "gru attention", "tcn attention"])
def test_an_ablation_has_only_its_parts(examples, parts):
    options = {part: part in parts for part in ("gru", "tcn", "attention")} | {"days": 2}
    model = train(
        starting_point("gru-tcn-attention", options, MIN_MAX), examples, EngineSettings(), Budget(steps=1)
    ).model
    present = {name.split(".")[1] for name in model.weights() if "." in name}
    assert present & {"gru", "tcn", "attend"} == set(parts.replace("attention", "attend").split())
    shares = model.attention(examples.windows.take(slice(50)))
    assert shares.sum() == pytest.approx(1) if "attention" in parts else shares is None


def test_monte_carlo_draws_differ_repeat_and_average_to_the_plain_forecast(examples):
    model = train(
        starting_point("gru-tcn-attention", {"days": 1}, MIN_MAX), examples, EngineSettings(), Budget(steps=1)
    ).model
    windows = examples.windows.take(slice(20))
    draws = model.draws(windows, 2)
    assert draws.shape == (20, 30, 2)
    assert (draws.std(1) > 0).all()
    np.testing.assert_array_equal(model.draws(windows, 2), draws)
    model.learner.dropout.masks = torch.ones(1, 128)
    np.testing.assert_allclose(model.draws(windows, 2)[:, 0], draws.mean(1), rtol=1e-4, atol=1e-4)
