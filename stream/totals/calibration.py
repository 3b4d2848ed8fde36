"""A total's interval, from its own past errors. Its meters' quantiles do not add, as their errors partly cancel."""

import msgspec
import numpy as np

REMEMBERED_HOURS = 168
FEWEST_ERRORS = 10
# Until then, in spreads. If the meters' errors were independent and normal, 0.5 would be right.
FIRST_GUESS = (-0.65, 0.0, 0.65)


class Unscored(msgspec.Struct, array_like=True):
    hour: int
    kwh: float
    spread: float
    meters: int


class Feeder(msgspec.Struct):
    """What is stored of each."""

    closed: int = 0  # the newest hour with a total
    errors: list[float] = []  # actual less expected, in spreads: the root of the meters' summed squared interval widths
    unscored: list[Unscored] = []

    def quantiles(self, kwh: float, spread: float) -> list[float]:
        # Weibull's positions are the conformal ones: a new error is as likely to fall in any gap between the old.
        enough = len(self.errors) >= FEWEST_ERRORS
        offsets = np.quantile(self.errors, [0.1, 0.5, 0.9], method="weibull") if enough else np.array(FIRST_GUESS)
        return (kwh + spread * offsets).tolist()  # type: ignore[no-any-return]

    def learn(self, total: Unscored, actual: float) -> None:
        if total.spread:
            self.errors = [*self.errors[1 - REMEMBERED_HOURS :], round((actual - total.kwh) / total.spread, 3)]
