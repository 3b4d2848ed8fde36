"""Repairs to a window's hours."""

import numpy as np
import pandas as pd
import pytest

from metercast.models.point.repairs import filled, interpolated, sigma_tested

nan = np.nan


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


def test_a_masked_hour_comes_from_another_week_then_from_its_time_of_day():
    load = np.concatenate([np.full(168, nan), np.arange(336.0)])[None]
    load[0, 168 + np.array([200, 5, 173])] = nan
    typical = np.mean([hour for hour in range(5, 336, 24) if hour not in (5, 173)])
    np.testing.assert_allclose(filled(load)[0, [200, 5, 173, 6]], [32, typical, typical, 6])
