"""A total's interval, from its own past errors."""

import math

import pytest

from metercast.stream.totals.calibration import REMEMBERED_HOURS, FeederState


def test_a_new_feeder_assumes_nearly_independent_meters():
    assert FeederState().issue(hour=1, kwh=100, spread=10, meters=5) == (93.5, 100, 106.5)


def test_the_quantiles_are_those_of_the_past_errors():
    state = FeederState(errors=[float(error) for error in range(1, 20)])
    assert state.issue(hour=1, kwh=100, spread=10, meters=5) == pytest.approx((120, 200, 280))


@pytest.mark.parametrize(("actual_kwh", "factor"), [(120, math.exp(0.04)), (100, math.exp(-0.01))])
def test_a_miss_widens_the_next_interval_and_a_hit_narrows_it(actual_kwh, factor):
    state = FeederState()
    state.issue(hour=1, kwh=100, spread=10, meters=5)
    state.learn(state.unscored[0], actual_kwh)
    assert state.issue(hour=2, kwh=100, spread=10, meters=5).q90 == pytest.approx(100 + 6.5 * factor)


def test_only_the_newest_errors_are_remembered():
    state = FeederState(errors=[9.0] + [0.0] * (REMEMBERED_HOURS - 1))
    state.issue(hour=1, kwh=100, spread=10, meters=5)
    state.learn(state.unscored[0], actual_kwh=120)
    assert state.errors == [0] * (REMEMBERED_HOURS - 1) + [2]
