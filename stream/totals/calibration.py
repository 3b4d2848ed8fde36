"""A total's interval, from its own past errors. Its meters' quantiles do not add, as their errors partly cancel."""

import msgspec
import numpy as np

REMEMBERED_HOURS = 168
FEWEST_ERRORS = 10
WIDENING_RATE = 0.05
MOST_WIDENING = 1.0
# Until then, in spreads. If the meters' errors were independent and normal, 0.5 would be right.
FIRST_GUESS = (-0.65, 0.0, 0.65)


class Unscored(msgspec.Struct, array_like=True):
    hour: int
    kwh: float
    spread: float
    meters: int
    quantiles: list[float]


class Feeder(msgspec.Struct):
    """What is stored of each."""

    closed: int = 0  # the newest hour with a total
    errors: list[float] = []  # actual less expected, in spreads: the root of the meters' summed squared interval widths
    widening: float = 0  # the log of a factor on the interval, for when the errors grow or shrink
    unscored: list[Unscored] = []

    def issue(self, hour: int, kwh: float, spread: float, meters: int) -> list[float]:
        """Its q10, q50 and q90."""
        # Weibull's positions are the conformal ones: a new error is as likely to fall in any gap between the old.
        enough = len(self.errors) >= FEWEST_ERRORS
        offsets = np.quantile(self.errors, [0.1, 0.5, 0.9], method="weibull") if enough else np.array(FIRST_GUESS)
        quantiles: list[float] = (kwh + spread * (offsets[1] + (offsets - offsets[1]) * np.exp(self.widening))).tolist()
        self.unscored.append(Unscored(hour, kwh, spread, meters, quantiles))
        return quantiles

    def learn(self, total: Unscored, actual: float) -> None:
        if total.spread:
            self.errors = [*self.errors[1 - REMEMBERED_HOURS :], round((actual - total.kwh) / total.spread, 3)]
            is_miss = not total.quantiles[0] <= actual <= total.quantiles[2]
            self.widening = min(max(self.widening + WIDENING_RATE * (is_miss - 0.2), -MOST_WIDENING), MOST_WIDENING)
