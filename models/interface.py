"""What every model offers beyond the engine's `predict`: training, weights to store, and facts for a report."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeAlias

import torch
from numpy.typing import NDArray

from metercast.models.training.examples import Examples
from metercast.stream.arrays import Floats
from metercast.stream.windows import Windows

Weights: TypeAlias = dict[str, NDArray[Any]]


class Budget(NamedTuple):
    """Training ends at either limit, or earlier once validation no longer improves."""

    deadline: float = math.inf  # on the monotonic clock
    steps: float = math.inf
    seed: int = 0
    on_step: Callable[[float], None] = lambda _: None  # is given the best validation error so far


class Size(NamedTuple):
    parameters: int
    flops: int  # of one next-hour forecast, without its features; a tree's comparison counts as one


class TrainableModel(Protocol):
    name: str
    device: torch.device

    def predict(self, windows: Windows, horizon: int) -> Floats: ...
    def fit(self, training: Examples, validation: Examples, budget: Budget) -> int:
        """Returns the steps, or the trees, that made the result."""

    def weights(self) -> Weights: ...
    def restore(self, weights: Weights) -> None:
        """Raises KeyError, ValueError or RuntimeError if they do not fit."""

    def on(self, device: torch.device) -> "TrainableModel":
        """Moves to the device, if it is a model that can use one."""

    def size(self, windows: Windows) -> Size: ...
    def attention(self, windows: Windows) -> Floats | None:
        """Its mean share on each earlier day, yesterday first; None for a model without attention."""
