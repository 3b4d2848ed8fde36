"""Gradient steps on the hybrid network, shared by pretraining and fine-tuning."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from metercast.models.hybrid.batch import to_batch
from metercast.models.hybrid.network import Hybrid
from metercast.models.training.examples import Examples
from metercast.stream.meters.layout import KWH, Q10, Q90
from metercast.stream.settings import MAX_HORIZON

LEVELS = (0.1, 0.5, 0.9)
LATER_HOURS = 2  # drawn anew for each step
LATER_WEIGHT = 0.1  # of each, beside 1 for the next hour
EXPECTED_WEIGHT = 0.03
MOST_CHANGE = 100.0  # scales: beyond this lies only the first move of a flat meter


class Trainer:
    def __init__(
        self, network: Hybrid, device: torch.device, learning_rate: float, weight_decay: float, average_steps: int
    ) -> None:
        self._network = network.to(device).train()
        self._device = device
        self._learning_rate = learning_rate
        self._average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(1 - 1 / average_steps))
        self._bfloat16 = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        matrices = {
            layer.weight for layer in network.modules() if isinstance(layer, nn.Linear) and layer.out_features >= 32
        }
        self._optimizers = [
            torch.optim.Muon(
                [weight for weight in network.parameters() if weight in matrices],
                weight_decay=weight_decay,
                adjust_lr_fn="match_rms_adamw",
            ),
            torch.optim.AdamW(
                [weight for weight in network.parameters() if weight not in matrices], weight_decay=0, fused=True
            ),
        ]

    @property
    def averaged(self) -> Hybrid:
        """The network with its weights averaged over the last steps, which forecasts better than any one of them."""
        return cast(Hybrid, self._average.module)

    def step(self, examples: Examples, pace: float, rng: np.random.Generator) -> None:
        """`pace` is the share of the learning rate to use."""
        ahead = torch.tensor([0, *rng.integers(1, MAX_HORIZON, LATER_HOURS)], device=self._device)
        batch = to_batch(examples.windows, self._device)
        actual = batch.to_changes(torch.from_numpy(examples.targets).to(self._device)[:, ahead])
        with torch.autocast("cpu", enabled=self._bfloat16):
            forecasts = self._network(batch, ahead)
        weights = torch.where(ahead == 0, 1, LATER_WEIGHT) * actual.isfinite()
        loss = (_losses(forecasts, actual.nan_to_num(0).clamp(-MOST_CHANGE, MOST_CHANGE)) * weights).sum(1).mean()
        self._network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = self._learning_rate * pace
            optimizer.step()
        self._average.update_parameters(self._network)


def _losses(forecasts: Tensor, actual: Tensor) -> Tensor:
    """Pinball loss on the quantiles. The squared error of the expected energy counts less where loads vary more."""
    misses = actual[:, :, None] - forecasts[:, :, Q10:]
    levels = forecasts.new_tensor(LEVELS)
    pinball = torch.maximum(levels * misses, (levels - 1) * misses).sum(2)
    width = (forecasts[:, :, Q90] - forecasts[:, :, Q10]).detach() + 0.5
    squared = functional.huber_loss(forecasts[:, :, KWH], actual, reduction="none", delta=30)
    return pinball + EXPECTED_WEIGHT * squared / width
