"""The power transforms, which make a skewed load more nearly Gaussian."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from metercast.stream.arrays import Floats


class Power(NamedTuple):
    forward: Callable[[Floats, float], Floats]
    inverse: Callable[[Floats, float], Floats]


def _two_sided(function: Any) -> Callable[[Floats, float], Floats]:
    return lambda values, power: np.copysign(function(np.abs(values), np.where(values < 0, 2 - power, power)), values)


POWERS = {
    "box-cox": Power(special.boxcox, special.inv_boxcox),
    "yeo-johnson": Power(_two_sided(special.boxcox1p), _two_sided(special.inv_boxcox1p)),
}


def best_exponent(name: str, values: Floats) -> float:
    """By maximum likelihood, within the range that keeps float32 precise."""
    from scipy import optimize, stats  # slow to import, and needed only in training

    if np.ptp(values) == 0:
        return 1.0
    likelihood = stats.boxcox_llf if name == "box-cox" else stats.yeojohnson_llf
    return float(optimize.minimize_scalar(lambda power: -likelihood(power, values), bounds=(-2, 4)).x)
