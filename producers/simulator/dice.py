"""The simulator's random numbers.

All of them come from one generator. A seed's readings therefore change with the order and the number of the draws.
"""

from collections.abc import Iterator

import numpy as np

from metercast.stream.arrays import Flags, Floats


class Dice:
    """Each method draws one value for each of `count` meters."""

    def __init__(self, rng: np.random.Generator, count: int) -> None:
        self.rng = rng
        self.count = count

    def uniform(self, low: float, high: float, share: float = 1) -> Floats:
        """Draw evenly from low to high for a share of the meters, and zero for the others."""
        values = self.rng.uniform(low, high, self.count)
        is_chosen = self.rng.random(self.count) < share
        return values * is_chosen

    def log_uniform(self, low: float, high: float, share: float = 1) -> Floats:
        """Draw evenly over orders of magnitude for a share of the meters, and zero for the others."""
        values = np.exp(self.uniform(np.log(low), np.log(high)))
        return values * self.uniform(1, 1, share)

    def chance(self, probability: float | Floats) -> Flags:
        return self.uniform(0, 1) < probability

    def normal(self) -> Floats:
        return self.rng.standard_normal(self.count)

    def wandering(self, memory: float | Floats) -> Iterator[Floats]:
        """Yield noise of unit variance, in which each value keeps the share `memory` of the one before."""
        value = self.normal()
        while True:
            yield value
            value = memory * value + np.sqrt(1 - memory**2) * self.normal()
