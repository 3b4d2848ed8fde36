"""The part of a point model that a paper defines."""

from abc import ABC, abstractmethod

import torch

from metercast.models.devices import CPU
from metercast.models.interface import Budget, Size, Weights
from metercast.models.point.history import History, Sample
from metercast.stream.arrays import Floats


class Learner(ABC):
    """A regressor on preprocessed hours. `PointModel` adds the preprocessing, the later hours and the intervals."""

    @abstractmethod
    def fit(self, training: Sample, validation: Sample, budget: Budget) -> int:
        """Train in place, and return the number of steps or trees that made the result."""

    @abstractmethod
    def forecast(self, history: History) -> Floats:
        """Return (n, draws, hours) on the history's scale. Only a model with Monte Carlo dropout has several draws."""

    @abstractmethod
    def weights(self) -> Weights: ...

    @abstractmethod
    def restore(self, weights: Weights) -> None: ...

    @abstractmethod
    def size(self, history: History) -> Size: ...

    def move_to(self, _device: torch.device) -> torch.device:
        """Move to the device if that is possible, and return the device that the learner then runs on."""
        return CPU

    def attention(self, _history: History) -> Floats | None:
        """Return the mean share of attention on each earlier day, yesterday first, or None if the learner has none."""
        return None
