"""One tanh layer on the last hour and the last day's four moments, trained by scaled conjugate gradient."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from metercast.models.point.features import Features, calendar_and_weather, matrix, moments
from metercast.models.point.history import History, Sample
from metercast.models.point.network import Network, Width
from metercast.models.point.scg import scaled_conjugate_gradient
from metercast.stream.arrays import Floats

FEATURES = 8
MAX_EXAMPLES = 50_000  # Every step goes through all of them.


@dataclass(frozen=True)
class SfbaMlpSettings:
    width: Width = 25


class SfbaMlp(Network):
    validate_every = 20

    def __init__(self, settings: SfbaMlpSettings) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(FEATURES, settings.width), nn.Tanh(), nn.Linear(settings.width, 1))

    def meter_and_day(self, history: History) -> Features:
        """Stand in for the paper's building number and day index, which mean nothing for a new meter or day."""
        return {"meter_mean": history.load.mean(1), "weekday": calendar_and_weather(history)["weekday"]}

    def inputs(self, history: History) -> tuple[Floats]:
        now = {"hour": calendar_and_weather(history)["hour"], "last_hour": history.load[:, -1]}
        return (matrix(self.meter_and_day(history) | now | moments(history)),)

    def forward(self, features: Tensor) -> Tensor:
        next_hour: Tensor = self.layers(features)  # (B, 1)
        return next_hour

    def step_function(self, training: Sample, _rng: np.random.Generator) -> Callable[[int], Network]:
        history, targets = training.at_most(MAX_EXAMPLES)
        inputs = self.input_tensors(history)
        parameters = list(self.parameters())

        def evaluate(point: Tensor) -> tuple[float, Tensor]:
            vector_to_parameters(point, parameters)
            loss = self.loss(inputs, targets).square()
            gradients = torch.autograd.grad(loss, parameters)
            return loss.item(), parameters_to_vector(gradients)

        points = scaled_conjugate_gradient(evaluate, parameters_to_vector(parameters).detach())

        def take_step(_step: int) -> Network:
            vector_to_parameters(next(points), parameters)
            return self

        return take_step
