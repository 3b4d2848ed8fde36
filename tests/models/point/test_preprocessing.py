"""From kWh to a model's scale, and back."""

import numpy as np
import pytest
from scipy import stats

from metercast.models.interface import Budget
from metercast.models.point.preprocessing import Preprocessor
from metercast.models.settings import PreprocessingSettings
from metercast.models.training.examples import Examples
from metercast.models.training.fitting import starting_point, train
from metercast.stream.errors import InputError
from metercast.stream.settings import EngineSettings
from tests.support.engines import examples_of, last_window
from tests.support.feeds import DAY_SHAPE, T0, hourly_fleet

nan = np.nan
MIN_MAX = PreprocessingSettings(scaling="min-max")


@pytest.fixture(scope="module")
def skewed():
    return examples_of(hourly_fleet(np.random.default_rng(0).lognormal(0, 0.7, (1, 2000))))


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
