"""The hybrid network as a model: run in batches on the CPU or a GPU, and fine-tuned."""

import copy

import numpy as np
import torch
from torch import Tensor

from metercast.models.devices import CPU
from metercast.models.hybrid.batch import Batch, to_batch
from metercast.models.hybrid.dense import CPU_CHUNK
from metercast.models.hybrid.network import Hybrid
from metercast.models.hybrid.trainer import Trainer
from metercast.models.interface import Budget, Size, Weights
from metercast.models.modules import descend, restore_weights, size_of, weights_of
from metercast.models.training.examples import Examples
from metercast.models.training.validation import validation_error
from metercast.stream.arrays import Floats
from metercast.stream.windows import Windows

CHUNKS = {"cpu": CPU_CHUNK, "cuda": 65_536}  # windows; a GPU's take a few GB

BATCH = 1024
LEARNING_RATE = 1e-3
WARM_UP_STEPS = 20
CHECK_STEPS = 100  # between validations, and the span of the weight average


class HybridModel:
    def __init__(self, network: Hybrid, device: torch.device = CPU) -> None:
        self.name = "hybrid"
        self.network = network.eval()
        self.device = device

    def predict(self, windows: Windows, horizon: int) -> Floats:
        chunk = CHUNKS[self.device.type] // (1 + horizon // 8)
        chunks = (windows.take(slice(first, first + chunk)) for first in range(0, windows.size, chunk))
        # Nothing waits for a GPU until the last line, so it works on one chunk while the next is copied.
        return torch.cat([self.on_device(to_batch(part, self.device), horizon) for part in chunks]).cpu().numpy()

    @torch.inference_mode()
    def on_device(self, batch: Batch, horizon: int) -> Tensor:
        return batch.to_kwh(self.network(batch, torch.arange(horizon, device=self.device)))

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
        self.network = self.network.to(device)
        self.device = device
        return self

    def size(self, windows: Windows) -> Size:
        return size_of(self.network, lambda: self.predict(windows.take(slice(1)), 1))

    def attention(self, windows: Windows) -> Floats:
        """Days 15 to 21 are the profile of all older weeks."""
        seen: list[Tensor] = []
        with self.network.attention.register_forward_hook(lambda _, __, output: seen.append(output[1])):
            self.predict(windows, 1)
        return torch.cat(seen).mean((0, 1)).flip(0).cpu().numpy()
