"""The part of a point model that a paper defines."""

from abc import ABC, abstractmethod

import torch

from metercast.models.devices import CPU
from metercast.models.interface import Budget, Size, Weights
from metercast.models.point.history import History, Sample
from metercast.stream.arrays import Floats


class Learner(ABC):
    @abstractmethod
    def fit(self, training: Sample, validation: Sample, budget: Budget) -> int:
        """Returns the steps, or the trees, that made the result."""

    @abstractmethod
    def forecast(self, history: History) -> Floats:
        """(n, draws, hours), on the scale of the history. Only a model with Monte Carlo dropout has several draws."""

    @abstractmethod
    def weights(self) -> Weights: ...

    @abstractmethod
    def restore(self, weights: Weights) -> None: ...

    @abstractmethod
    def size(self, history: History) -> Size: ...

    def move_to(self, _: torch.device) -> torch.device:
        """Returns the device that it runs on."""
        return CPU

    def attention(self, _: History) -> Floats | None:
        return None
