"""The power transforms, which make a skewed load more nearly Gaussian."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from metercast.stream.arrays import Floats

Transform = Callable[[Floats, float], Floats]  # of values and an exponent

EXPONENT_BOUNDS = (-2, 4)  # float32 stays precise within these.


class Power(NamedTuple):
    forward: Transform
    inverse: Transform


def _two_sided(one_sided: Any) -> Transform:
    """Extend a transform to negative values as Yeo and Johnson do: mirrored, and with 2 minus the exponent."""

    def transform(values: Floats, exponent: float) -> Floats:
        exponents = np.where(values < 0, 2 - exponent, exponent)
        transformed: Floats = np.copysign(one_sided(np.abs(values), exponents), values)
        return transformed

    return transform


POWERS = {
    "box-cox": Power(special.boxcox, special.inv_boxcox),
    "yeo-johnson": Power(_two_sided(special.boxcox1p), _two_sided(special.inv_boxcox1p)),
}


def best_exponent(name: str, values: Floats) -> float:
    """Return the exponent of maximum likelihood for the transform of this name."""
    from scipy import optimize, stats  # These are slow to import, and only training needs them.

    if np.ptp(values) == 0:
        return 1.0
    log_likelihood = stats.boxcox_llf if name == "box-cox" else stats.yeojohnson_llf
    best = optimize.minimize_scalar(lambda exponent: -log_likelihood(exponent, values), bounds=EXPONENT_BOUNDS)
    return float(best.x)
