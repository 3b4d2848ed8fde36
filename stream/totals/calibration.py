"""A total's interval, from its own past errors. Its meters' quantiles do not add, as their errors partly cancel.

Errors are measured in spreads. A total's spread is the root of the sum of its meters' squared interval widths, which
is how wide its interval would be if their errors were independent and normal.

The structs here are stored, so the names and the order of their fields are part of the totals state's format.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from metercast.stream.arrays import Floats

REMEMBERED_HOURS = 168
FEWEST_ERRORS = 10
WIDENING_RATE = 0.05
MOST_WIDENING = 1.0
_LEVELS = (0.1, 0.5, 0.9)
_WANTED_MISSES = 0.2  # the share of hours that should fall outside q10 to q90
# These are the errors' quantiles until there are enough errors. For independent meters, 0.5 would be right.
FIRST_GUESS = (-0.65, 0.0, 0.65)


class Quantiles(NamedTuple):
    q10: float
    q50: float
    q90: float


class UnscoredTotal(msgspec.Struct, array_like=True):
    """A published total whose actual energy is not known yet."""

    hour: int
    kwh: float
    spread: float
    meters: int  # how many were added up
    quantiles: Quantiles


class FeederState(msgspec.Struct):
    """What is kept of a feeder from one hour to the next."""

    closed: int = 0  # the newest hour that has a total
    errors: list[float] = []  # actual less forecast, in spreads, oldest first
    widening: float = 0  # the logarithm of a factor on the interval, for when the errors grow or shrink
    unscored: list[UnscoredTotal] = []

    def issue(self, hour: int, kwh: float, spread: float, meters: int) -> Quantiles:
        """Return a new total's quantiles, and keep the total to be scored later."""
        errors = self._error_quantiles()
        _, median, _ = errors
        widened = median + (errors - median) * np.exp(self.widening)
        quantiles = Quantiles._make((kwh + spread * widened).tolist())
        self.unscored.append(UnscoredTotal(hour, kwh, spread, meters, quantiles))
        return quantiles

    def learn(self, total: UnscoredTotal, actual_kwh: float) -> None:
        """Remember a total's error. Widen later intervals after a miss, and narrow them a little after a hit."""
        if total.spread == 0:
            return
        self.errors.append(round((actual_kwh - total.kwh) / total.spread, 3))
        self.errors = self.errors[-REMEMBERED_HOURS:]
        is_miss = not total.quantiles.q10 <= actual_kwh <= total.quantiles.q90
        widening = self.widening + WIDENING_RATE * (float(is_miss) - _WANTED_MISSES)
        self.widening = min(max(widening, -MOST_WIDENING), MOST_WIDENING)

    def _error_quantiles(self) -> Floats:
        if len(self.errors) < FEWEST_ERRORS:
            return np.array(FIRST_GUESS)
        # Weibull's positions are the conformal ones: a new error is as likely to fall in any gap between the old.
        return np.quantile(self.errors, _LEVELS, method="weibull")
