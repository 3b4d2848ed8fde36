"""The shipped network: a GRU over the last week's days, a TCN over the last hours, and attention over all days.

Days, not hours, are the tokens, which makes a forecast cost under a million floating-point operations.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from metercast.models.hybrid.batch import Batch
from metercast.models.hybrid.dense import Dense
from metercast.models.hybrid.inputs import (
    CONTEXT_FEATURES,
    DAY_FEATURES,
    DAYS,
    HOUR_FEATURES,
    RECENT_HOURS,
    Inputs,
    hybrid_inputs,
    is_day_off,
    squash,
)
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.settings import MAX_HORIZON


@dataclass(frozen=True)
class HybridSettings:
    token_width: int = 32
    heads: int = 4
    trunk_width: int = 192
    blocks: int = 2
    head_width: int = 96


class Hybrid(nn.Module):
    def __init__(self, settings: HybridSettings) -> None:
        super().__init__()
        self.settings = settings
        token = settings.token_width
        trunk = settings.trunk_width
        self.day = Dense(DAY_FEATURES, token)
        self.age = nn.Parameter(torch.zeros(DAYS, token))
        self.gru = nn.GRUCell(token, token)
        self.tcn = Tcn(token)
        self.context = Dense(CONTEXT_FEATURES + 2 * token, trunk)
        self.hour_of_day = nn.Embedding(DAY, trunk)
        self.weekday = nn.Embedding(7, trunk)
        self.attention = Attention(settings)
        self.blocks = nn.Sequential(*(Block(trunk) for _ in range(settings.blocks)), nn.LayerNorm(trunk))
        self.head = Head(settings)
        for embedding in (self.hour_of_day, self.weekday):
            nn.init.normal_(embedding.weight, std=0.02)

    def forward(self, batch: Batch, ahead: Tensor) -> Tensor:
        """(B, H, OUTPUTS) as changes from the last hour, in scales. `ahead` (H,) is 0 for the next hour."""
        inputs = hybrid_inputs(batch)
        days = functional.relu(self.day(inputs.days) + self.age)  # (B, 21, token)
        week = None
        for day in days[:, -7:].unbind(1):
            week = self.gru(day, week)  # (B, token)
        assert week is not None
        state = self.context(torch.cat([inputs.context, self.tcn(inputs.hours), week], 1))  # (B, trunk)
        state = state + self.hour_of_day(batch.local_hour % DAY) + self.weekday(batch.local_hour // DAY % 7)
        attended, weights = self.attention(functional.relu(state), days, inputs.days)
        changes: Tensor = self.head(self.blocks(state + attended), weights, inputs, batch, ahead)
        return changes


class Tcn(nn.Module):
    """Causal convolutions with dilations 1, 4, 8 and 16, computed only where they reach the last hour."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Dense(4 * HOUR_FEATURES, width)
        self.dilated = nn.ModuleList(Dense(2 * width, width) for _ in range((RECENT_HOURS // 4).bit_length() - 1))

    def forward(self, hours: Tensor) -> Tensor:
        steps = functional.relu(self.first(hours.view(len(hours), RECENT_HOURS // 4, -1)))  # (B, 8, width)
        for layer in self.dilated:
            pairs = steps.view(len(steps), -1, 2, steps.shape[2])
            steps = pairs[:, :, 1] + functional.relu(layer(pairs.flatten(2)))
        return steps[:, 0]


class Attention(nn.Module):
    """Each head picks the earlier days that are like today in some way."""

    def __init__(self, settings: HybridSettings) -> None:
        super().__init__()
        self.heads = settings.heads
        self.query = Dense(settings.trunk_width, settings.heads * settings.token_width)
        self.output = Dense(settings.heads * DAY_FEATURES, settings.trunk_width)

    def forward(self, state: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        queries = self.query(state).view(len(state), self.heads, -1)
        weights = (queries @ keys.mT * keys.shape[2] ** -0.5).float().softmax(2)  # (B, heads, 21)
        return self.output((weights @ values).flatten(1)), weights


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.LayerNorm(width), Dense(width, width), nn.SiLU(), Dense(width, width))

    def forward(self, state: Tensor) -> Tensor:
        result: Tensor = state + self.layers(state)
        return result


class Head(nn.Module):
    """Mixes what the attended days did in the target hour, unsquashed, so that a regular load is copied exactly."""

    def __init__(self, settings: HybridSettings) -> None:
        super().__init__()
        width = settings.head_width
        candidates = 2 * settings.heads + 3
        self.state = Dense(settings.trunk_width, width)
        self.target = Dense(candidates + DAYS + 1, width, bias=False)
        self.ahead = nn.Parameter(torch.zeros(MAX_HORIZON, 2, width))
        self.hidden = Dense(width, width)
        self.output = Dense(width, 4 + candidates)
        nn.init.zeros_(self.output.weight)

    def forward(self, state: Tensor, weights: Tensor, inputs: Inputs, batch: Batch, ahead: Tensor) -> Tensor:
        targets = inputs.load.view(-1, DAYS, DAY)[:, :, ahead % DAY].mT  # (B, H, 21)
        levels = (targets[:, :, None] * weights[:, None]).sum(3)  # (B, H, heads)
        changes = levels - (inputs.anchors[:, None] * weights).sum(2)[:, None]
        weekly = inputs.load.view(-1, 3, WEEK)[:, :, ahead].mT
        candidates = torch.cat([levels, changes, weekly], 2)
        day_off = is_day_off(batch, (batch.local_hour[:, None] % DAY + ahead) // DAY)
        target = self.target(torch.cat([squash(torch.cat([candidates, targets], 2)), day_off[:, :, None]], 2))
        gain, bias = self.ahead[ahead].unbind(1)
        hidden = functional.silu(self.state(state)[:, None] * (1 + gain) + bias + target)
        outputs = self.output(hidden + functional.silu(self.hidden(hidden))).float()
        offset, skew, below, above = outputs[:, :, :4].unbind(2)
        median = offset + (outputs[:, :, 4:] * candidates).sum(2) / 4
        below = functional.softplus(below)
        above = functional.softplus(above)
        # Detached, so that the noisy squared error of the expected energy does not disturb the quantiles.
        expected = median.detach() + skew * (below + above).detach() / 2
        return torch.stack([expected, median - below, median, median + above], 2)
