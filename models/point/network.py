"""A PyTorch network as a learner. A subclass gives its inputs and its layers."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from typing import Annotated, cast

import numpy as np
import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from metercast.models.interface import Budget, Size, Weights
from metercast.models.modules import descend, restore_weights, size_of, weights_of
from metercast.models.point.history import History, Sample
from metercast.models.point.learner import Learner
from metercast.models.seeding import seeded
from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY
from metercast.stream.meters.layout import HISTORY_HOURS

VALIDATION_EXAMPLES = 2000

Width = Annotated[int, Meta(ge=1, le=2048)]
Layers = Annotated[int, Meta(ge=1, le=16)]
Hours = Annotated[int, Meta(ge=1, le=HISTORY_HOURS)]
Days = Annotated[int, Meta(ge=1, le=HISTORY_HOURS // DAY)]


class Network(nn.Module, Learner):
    learning_rate = 1e-3
    batch = 64
    check_steps = 300  # between validations

    @abstractmethod
    def inputs(self, history: History) -> tuple[Floats, ...]:
        """The arguments of `forward`, which returns (B, hours) or (B, draws, hours)."""

    def tensors(self, history: History) -> list[Tensor]:
        return [torch.tensor(array, dtype=torch.float32, device=self._device) for array in self.inputs(history)]

    def outputs(self, inputs: list[Tensor]) -> Tensor:
        outputs: Tensor = self(*inputs)
        return outputs.view(len(outputs), -1, outputs.shape[-1])

    @torch.no_grad()
    def forecast(self, history: History) -> Floats:
        return self.eval().outputs(self.tensors(history)).cpu().numpy()

    def loss(self, inputs: list[Tensor], targets: Floats) -> Tensor:
        """Each hour's RMSE, weighted by one over its horizon, so that far hours do not drown out the next."""
        outputs = self.outputs(inputs).mean(1)[:, : targets.shape[1]]
        actual = torch.tensor(targets[:, : outputs.shape[1]], device=self._device)
        known = actual.isfinite()
        squares = ((outputs - actual.nan_to_num()) * known).square().sum(0) / known.sum(0).clamp(min=1)
        weights = 1 / torch.arange(1, len(squares) + 1, device=self._device)
        return ((squares + 1e-12).sqrt() * weights).sum() / weights.sum()

    def fit(self, training: Sample, validation: Sample, budget: Budget) -> int:
        validation = validation.at_most(VALIDATION_EXAMPLES)
        inputs = self.tensors(validation.history)

        @torch.no_grad()
        def error_of(network: Network) -> float:
            return float(network.eval().loss(inputs, validation.targets))

        with seeded(budget.seed, self._device):
            take_step = copy.deepcopy(self).train().stepper(training, np.random.default_rng(budget.seed))
            return descend(self, take_step, error_of, self.check_steps, budget)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.learning_rate, fused=True)

    def stepper(self, training: Sample, rng: np.random.Generator) -> Callable[[int], "Network"]:
        """Takes a gradient step and gives the weights' running average, which needs no schedule to settle."""
        optimizer = self.optimizer()
        average = AveragedModel(self)

        def take_step(step: int) -> Network:
            batch = training.take(rng.integers(len(training.targets), size=self.batch))
            optimizer.zero_grad()
            self.loss(self.tensors(batch.history), batch.targets).backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            optimizer.step()
            average.multi_avg_fn = get_ema_multi_avg_fn(1 - 1 / (1 + step / 20))  # over the last twentieth
            average.update_parameters(self)
            return cast(Network, average.module)

        return take_step

    def weights(self) -> Weights:
        return weights_of(self)

    def restore(self, weights: Weights) -> None:
        restore_weights(self, weights)

    def size(self, history: History) -> Size:
        return size_of(self, lambda: self.forecast(history.take(slice(1))))

    def move_to(self, device: torch.device) -> torch.device:
        self.to(device)
        return device

    @property
    def _device(self) -> torch.device:
        return next(self.parameters()).device
