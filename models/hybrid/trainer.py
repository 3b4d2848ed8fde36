"""Gradient steps on the hybrid network, shared by pretraining and fine-tuning."""

from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from metercast.models.evaluation.scoring import QUANTILES
from metercast.models.hybrid.batch import to_batch
from metercast.models.hybrid.network import Hybrid
from metercast.models.modules import MAX_GRADIENT_NORM
from metercast.models.training.examples import Examples
from metercast.models.training.validation import MAX_MISS_SCALES
from metercast.stream.meters.layout import KWH, Q10, Q90
from metercast.stream.settings import MAX_HORIZON

LATER_HOURS = 2  # Each step trains on the next hour, and on this many later ones that are drawn anew.
LATER_HOUR_WEIGHT = 0.1  # The next hour weighs 1.
EXPECTED_ENERGY_WEIGHT = 0.03  # The quantiles weigh 1.
HUBER_SCALES = 30  # The expected energy's error is squared up to here, and grows linearly beyond.
MUON_MIN_OUTPUTS = 32


class Trainer:
    def __init__(
        self, network: Hybrid, device: torch.device, *, learning_rate: float, weight_decay: float, average_steps: int
    ) -> None:
        self._network = network.to(device).train()
        self._device = device
        self._learning_rate = learning_rate
        self._average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(1 - 1 / average_steps))
        self._optimizers = _optimizers(network, weight_decay)
        self._use_bfloat16 = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    @property
    def averaged(self) -> Hybrid:
        """The network with its weights averaged over the last steps, which forecasts better than any one of them."""
        return cast(Hybrid, self._average.module)

    def step(self, examples: Examples, learning_rate_share: float, rng: np.random.Generator) -> None:
        later_hours = rng.integers(1, MAX_HORIZON, LATER_HOURS)
        loss = self._loss(examples, ahead=torch.tensor([0, *later_hours], device=self._device))
        self._network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._network.parameters(), MAX_GRADIENT_NORM)
        for optimizer in self._optimizers:
            optimizer.param_groups[0]["lr"] = self._learning_rate * learning_rate_share
            optimizer.step()
        self._average.update_parameters(self._network)

    def _loss(self, examples: Examples, ahead: Tensor) -> Tensor:
        batch = to_batch(examples.windows, self._device)
        targets = torch.from_numpy(examples.targets).to(self._device)
        actual = batch.to_changes(targets[:, ahead])  # (B, H), NaN where unknown
        weights = torch.where(ahead == 0, 1, LATER_HOUR_WEIGHT) * actual.isfinite()
        actual = actual.nan_to_num(0).clamp(-MAX_MISS_SCALES, MAX_MISS_SCALES)
        with torch.autocast("cpu", enabled=self._use_bfloat16):
            forecasts = self._network(batch, ahead)
        return (_hourly_losses(forecasts, actual) * weights).sum(1).mean()


def _optimizers(network: Hybrid, weight_decay: float) -> list[torch.optim.Optimizer]:
    """Give the matrices of the wide linear layers to Muon, and all other weights to AdamW."""
    linear_layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    wide = {layer.weight for layer in linear_layers if layer.out_features >= MUON_MIN_OUTPUTS}
    matrices = [weight for weight in network.parameters() if weight in wide]
    others = [weight for weight in network.parameters() if weight not in wide]
    return [
        torch.optim.Muon(matrices, weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0, fused=True),
    ]


def _hourly_losses(forecasts: Tensor, actual: Tensor) -> Tensor:
    """Return (B, H) losses: the pinball loss of the quantiles, plus the squared error of the expected energy."""
    misses = actual[:, :, None] - forecasts[:, :, Q10:]  # (B, H, quantiles)
    levels = forecasts.new_tensor(list(QUANTILES.values()))
    pinball = torch.maximum(levels * misses, (levels - 1) * misses).sum(2)
    # The squared error counts less where the load varies more.
    interval_width = (forecasts[:, :, Q90] - forecasts[:, :, Q10]).detach() + 0.5
    squared = functional.huber_loss(forecasts[:, :, KWH], actual, reduction="none", delta=HUBER_SCALES)
    return pinball + EXPECTED_ENERGY_WEIGHT * squared / interval_width
