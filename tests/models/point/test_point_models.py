"""The parts that the papers' models are made of, each against an independent reference."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
import xgboost
from scipy import stats
from sklearn import ensemble, svm

from metercast.models.interface import Budget
from metercast.models.point import features
from metercast.models.point.preprocessing import Preprocessor
from metercast.models.point.repairs import filled, interpolated, sigma_tested
from metercast.models.point.scg import scaled_conjugate_gradient
from metercast.models.settings import PreprocessingSettings
from metercast.models.training.examples import Examples
from metercast.models.training.fitting import starting_point, train
from metercast.stream.errors import InputError
from metercast.stream.settings import EngineSettings
from tests.support.engines import Feed, examples_of, last_window
from tests.support.feeds import DAY_SHAPE, T0, fleet, hourly_fleet, series

nan = np.nan
MIN_MAX = PreprocessingSettings(scaling="min-max")


@pytest.fixture(scope="module")
def examples():
    return examples_of(fleet(6, 20, interval_s=3600))


@pytest.fixture(scope="module")
def skewed():
    return examples_of(hourly_fleet(np.random.default_rng(0).lognormal(0, 0.7, (1, 2000))))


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


@pytest.mark.parametrize(("array", "value"), [("children", 0), ("children", 10**6), ("feature", 200), ("roots", -1)])
def test_a_tree_that_points_outside_itself_is_refused(examples, array, value):
    model = train(starting_point("xgboost", {"trees": 2}, MIN_MAX), examples, EngineSettings(), Budget()).model
    weights = model.weights()
    weights[f"learner.{array}"][1] = value
    with pytest.raises(ValueError, match="outside itself"):
        model.restore(weights)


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


def test_scaled_conjugate_gradient_solves_a_quadratic_and_rosenbrocks_valley():
    def minimum(loss, start, iterations):
        points = scaled_conjugate_gradient(lambda x: (loss(x).item(), torch.func.grad(loss)(x)), start.double())
        return [next(points) for _ in range(iterations)][-1].tolist()

    stiffness = torch.tensor([1, 10, 100, 1000.0])
    assert minimum(lambda x: (stiffness * (x - 2) ** 2).sum(), torch.zeros(4), 8) == pytest.approx([2] * 4, abs=1e-5)
    valley = minimum(lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2, torch.tensor([-1.2, 1]), 200)
    assert valley == pytest.approx([1, 1], abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_sigma_test_replaces_by_the_mean_of_the_last_ten(seed):
    hours = pd.Series(np.random.default_rng(seed).lognormal(size=336))
    earlier = hours.shift().rolling(10)
    wanted = hours.mask((hours - earlier.mean()).abs() > 3 * earlier.std(ddof=0), earlier.mean())
    assert 5 < (wanted != hours).sum() < 60
    np.testing.assert_allclose(sigma_tested(hours.to_numpy()[None], 3)[0], wanted)


def test_only_a_lone_gap_is_interpolated():
    hours = np.array([[nan, 1, nan, 3, nan, nan, 6, nan]])
    np.testing.assert_array_equal(interpolated(hours, hours), [[nan, 1, 2, 3, nan, nan, 6, nan]])


def test_interpolation_is_for_training_alone_and_never_uses_a_target():
    kwh = np.arange(100.0)
    kwh[50] = nan
    examples = examples_of(hourly_fleet(100 - kwh[None]))  # falling, as a rising series is taken for a register
    examples = Examples(examples.windows._replace(load=100 - examples.windows.load), 100 - examples.targets)
    preprocessor = Preprocessor.fit(PreprocessingSettings(interpolate=True, scaling="min-max"), examples)
    hour = examples.windows.origin - T0 // 3600
    average = 44.5
    for is_training, filling in ((True, 50), (False, average)):
        history, targets = preprocessor.sample(examples, is_training)
        load = 24 + 75 * history.load
        targets = 24 + 75 * targets
        assert load[hour == 50, -1] == pytest.approx(average)
        assert load[hour == 51, -2] == pytest.approx(filling)
        assert targets[hour == 48, 1] == pytest.approx(50 if is_training else nan, nan_ok=True)


def test_a_masked_hour_comes_from_another_week_then_from_its_time_of_day():
    load = np.concatenate([np.full(168, nan), np.arange(336.0)])[None]
    load[0, 168 + np.array([200, 5, 173])] = nan
    typical = np.mean([hour for hour in range(5, 336, 24) if hour not in (5, 173)])
    np.testing.assert_allclose(filled(load)[0, [200, 5, 173, 6]], [32, typical, typical, 6])


@pytest.mark.parametrize(("power", "reference"), [("box-cox", stats.boxcox), ("yeo-johnson", stats.yeojohnson)])
def test_a_power_transform_matches_scipy_and_inverts(skewed, power, reference):
    if power == "yeo-johnson":
        skewed = skewed._replace(
            windows=skewed.windows._replace(load=skewed.windows.load - 1), targets=skewed.targets - 1
        )
    preprocessor = Preprocessor.fit(PreprocessingSettings(power=power, scaling="min-max"), skewed)
    kwh = skewed.targets[:, 0].astype(float)
    wanted, _ = reference(kwh / np.abs(kwh).mean())
    targets = preprocessor.sample(skewed, is_training=True).targets
    np.testing.assert_allclose(targets[:, 0], (wanted - wanted.min()) / np.ptp(wanted), atol=1e-4)
    restored = preprocessor.to_kwh(targets[:, :1], preprocessor.history(skewed.windows)[1])
    np.testing.assert_allclose(restored[:, 0], kwh, atol=1e-4)
    assert np.isfinite(
        preprocessor.to_kwh(np.array([[-1e6, 1e6]]), preprocessor.history(last_window([1] * 30))[1])
    ).all()


def test_capping_is_at_the_training_mean_plus_three_deviations(skewed):
    preprocessor = Preprocessor.fit(PreprocessingSettings(cap_sigmas=3), skewed)
    kwh = skewed.targets[:, 0]
    history, scale = preprocessor.history(last_window([1] * 30 + [15]))
    assert preprocessor.to_kwh(history.load, scale)[0, -2:] == pytest.approx([1, kwh.mean() + 3 * kwh.std()], rel=1e-4)


def test_held_out_hours_do_not_shape_the_preprocessing():
    kwh = np.tile(DAY_SHAPE, 20)
    kwh[-20:] += 1
    start = starting_point("xgboost", {"trees": 1}, MIN_MAX)
    model = train(start, examples_of(hourly_fleet(kwh[None])), EngineSettings(), Budget()).model
    assert model.preprocessor.load[:2] == pytest.approx((DAY_SHAPE.min(), DAY_SHAPE.max()))


def test_box_cox_refuses_zeros():
    with pytest.raises(InputError, match="use yeo-johnson"):
        Preprocessor.fit(PreprocessingSettings(power="box-cox"), examples_of(hourly_fleet(np.zeros((1, 200)))))


@pytest.mark.parametrize(
    ("settings", "kwh"), [({"scaling": "min-max"}, 500), ({"cap_sigmas": 3}, 9), ({"power": "box-cox"}, -0.1)]
)
def test_a_meter_that_the_fitted_figures_cannot_represent_is_left_to_the_baselines(skewed, settings, kwh):
    start = starting_point("xgboost", {"trees": 1}, PreprocessingSettings(**settings))
    model = train(start, skewed, EngineSettings(), Budget()).model
    assert np.isnan(model.predict(last_window([kwh] * 30), 2)).all()
    assert np.isfinite(model.predict(last_window([1] * 30), 2)).all()


def test_features_describe_the_target_hour(examples):
    feed = Feed(timezone="Europe/Zurich", holidays="DE")
    hours = np.arange(336)
    kwh = 10 + 2 * np.cos(2 * np.pi * hours / 24) + np.sin(2 * np.pi * hours / 168)
    # Up to 09:00 local time on Thursday 14 May 2026, Ascension Day.
    feed.send(series(kwh, 3600, 1_778_742_000 - 336 * 3600, temperature_c=hours / 10))
    history, scale = Preprocessor.fit(PreprocessingSettings(), examples).history(feed.windows.take(slice(-1, None)))
    context = history.raw_context(np.array([-25, 0]))[0]
    np.testing.assert_allclose(context, [[4, 2, 8, 0, 33.5, nan], [4, 3, 9, 1, 33.5, nan]])
    np.testing.assert_allclose(
        history.followed_by(np.zeros((1, 24))).raw_context(np.array([0]))[0, 0, :4], [4, 4, 9, 0]
    )
    values = {name: column[0] * scale.width[0, 0] for name, column in features.tabular(history, extra=True).items()}
    wanted = {"24h_amplitude": 2, "24h_value": 2, "168h_slope": 1, "168h_value": 0, "12h_amplitude": 0, "last_week": 2}
    assert {name: values[name] for name in wanted} == pytest.approx(wanted, abs=1e-4)
    assert [len(features.tabular(history, extra)) for extra in (0, 1)] == list(map(features.tabular_width, (0, 1)))


def test_a_smaller_sample_has_every_hour_and_every_meter():
    examples = examples_of(fleet(2, 30, interval_s=3600))
    sample = Preprocessor.fit(PreprocessingSettings(), examples).sample(examples, True)
    history = sample.at_most(examples.size // 4).history
    assert (len(history), len(set(history.local_hour % 24)), len(set(history.row))) == (examples.size // 4, 24, 2)
