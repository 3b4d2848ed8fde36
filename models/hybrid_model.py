"""The hybrid network as a model: run in batches on the CPU or a GPU, and fine-tuned."""

import copy

import numpy as np
import torch
from torch import Tensor

from models.batch import to_batch
from models.devices import CPU
from models.examples import Examples
from models.hybrid import Hybrid
from models.interface import Budget, Size, Weights
from models.modules import descend, restore_weights, size_of, weights_of
from models.trainer import Trainer
from models.validation import validation_error
from stream.arrays import Floats
from stream.windows import Windows

CPU_CHUNK = 2048  # windows; larger chunks fall out of the processor's cache

BATCH = 1024
LEARNING_RATE = 1e-3
WARM_UP_STEPS = 20
CHECK_STEPS = 100  # between validations, and the span of the weight average


class HybridModel:
    def __init__(self, network: Hybrid, device: torch.device = CPU) -> None:
        self.name, self.network, self.device = "hybrid", network.eval(), device

    @torch.inference_mode()
    def predict(self, windows: Windows, horizon: int) -> Floats:
        ahead = torch.arange(horizon, device=self.device)
        chunk = CPU_CHUNK // (1 + horizon // 8) if self.device.type == "cpu" else windows.size
        parts = []
        for first in range(0, windows.size, chunk):
            batch = to_batch(windows.take(slice(first, first + chunk)), self.device)
            parts.append(batch.to_kwh(self.network(batch, ahead)))
        return torch.cat(parts).cpu().numpy()

    def fit(self, training: Examples, validation: Examples, budget: Budget) -> int:
        rng = np.random.default_rng(budget.seed)
        trainer = Trainer(copy.deepcopy(self.network), self.device, LEARNING_RATE, 0, CHECK_STEPS)

        def take_step(step: int) -> Hybrid:
            trainer.step(training.take(rng.integers(training.size, size=BATCH)), min(step / WARM_UP_STEPS, 1), rng)
            return trainer.averaged

        def error_of(network: Hybrid) -> float:
            return validation_error(HybridModel(network, self.device), validation)

        check_steps = min(CHECK_STEPS, 10 + training.size // BATCH)  # a small file is learnt by heart within a few
        return descend(self.network, take_step, error_of, check_steps, budget)

    def weights(self) -> Weights:
        return weights_of(self.network)

    def restore(self, weights: Weights) -> None:
        restore_weights(self.network, weights)

    def on(self, device: torch.device) -> "HybridModel":
        self.network, self.device = self.network.to(device), device
        return self

    def size(self, windows: Windows) -> Size:
        return size_of(self.network, lambda: self.predict(windows.take(slice(1)), 1))

    def attention(self, windows: Windows) -> Floats:
        """Days 15 to 21 are the profile of all older weeks."""
        seen: list[Tensor] = []
        with self.network.attention.register_forward_hook(lambda _, __, output: seen.append(output[1])):
            self.predict(windows, 1)
        return torch.cat(seen).mean((0, 1)).flip(0).cpu().numpy()
