"""Training examples and their targets."""

import numpy as np
import pytest

from metercast.stream.readings import Readings
from tests.support.engines import examples_of
from tests.support.feeds import H0, series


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
