"""The shipped network: a GRU over the last week's days, a TCN over the last hours, and attention over all days.

Days, not hours, are the tokens, which makes a forecast cost under a million floating-point operations.
In the shapes, B counts windows and H the hours to forecast. The layers' names are those of the stored weights.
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
    WEEKS,
    Inputs,
    hybrid_inputs,
    is_day_off,
    squash,
)
from metercast.models.weekdays import DAYS_A_WEEK
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.settings import MAX_HORIZON

HOURS_PER_STEP = 4  # The TCN's first layer joins this many hours into one step.
TCN_STEPS = RECENT_HOURS // HOURS_PER_STEP
SHAPE_OUTPUTS = 4  # A forecast has an offset, a skew, and a width below and above its median.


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
        self.weekday = nn.Embedding(DAYS_A_WEEK, trunk)
        self.attention = Attention(settings)
        self.blocks = nn.Sequential(*(Block(trunk) for _ in range(settings.blocks)), nn.LayerNorm(trunk))
        self.head = Head(settings)

        nn.init.normal_(self.hour_of_day.weight, std=0.02)
        nn.init.normal_(self.weekday.weight, std=0.02)

    def forward(self, batch: Batch, ahead: Tensor) -> Tensor:
        """Return (B, H, OUTPUTS) changes from the last hour, in scales. `ahead` (H,) is 0 for the next hour."""
        inputs = hybrid_inputs(batch)
        days = functional.relu(self.day(inputs.days) + self.age)  # (B, DAYS, token)
        last_week = self.summarise_last_week(days)  # (B, token)
        last_hours = self.tcn(inputs.hours)  # (B, token)

        state = self.context(torch.cat([inputs.context, last_hours, last_week], 1))  # (B, trunk)
        state = state + self.hour_of_day(batch.local_hour % DAY)
        state = state + self.weekday(batch.local_hour // DAY % DAYS_A_WEEK)

        attended, day_weights = self.attention(functional.relu(state), keys=days, values=inputs.days)
        state = self.blocks(state + attended)  # (B, trunk)

        changes: Tensor = self.head(state, day_weights, inputs, batch, ahead)
        return changes

    def summarise_last_week(self, days: Tensor) -> Tensor:
        oldest, *later = days[:, -DAYS_A_WEEK:].unbind(1)
        hidden: Tensor = self.gru(oldest)
        for day in later:
            hidden = self.gru(day, hidden)
        return hidden


class Tcn(nn.Module):
    """Causal convolutions with dilations 1, 4, 8 and 16, computed only where they reach the last hour.

    Each dilated layer therefore joins neighbouring steps in pairs: 8 steps become 4, then 2, then 1.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        halvings = TCN_STEPS.bit_length() - 1
        self.first = Dense(HOURS_PER_STEP * HOUR_FEATURES, width)
        self.dilated = nn.ModuleList(Dense(2 * width, width) for _ in range(halvings))

    def forward(self, hours: Tensor) -> Tensor:
        steps = functional.relu(self.first(hours.view(len(hours), TCN_STEPS, -1)))  # (B, TCN_STEPS, width)
        for layer in self.dilated:
            pairs = steps.unflatten(1, (-1, 2))  # (B, steps / 2, 2, width)
            later = pairs[:, :, 1]
            steps = later + functional.relu(layer(pairs.flatten(2)))  # (B, steps / 2, width)
        return steps[:, 0]  # (B, width)


class Attention(nn.Module):
    """Each head picks the earlier days that are like today in some way."""

    def __init__(self, settings: HybridSettings) -> None:
        super().__init__()
        self.heads = settings.heads
        self.query = Dense(settings.trunk_width, settings.heads * settings.token_width)
        self.output = Dense(settings.heads * DAY_FEATURES, settings.trunk_width)

    def forward(self, state: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return what the heads found, (B, trunk), and the weight that each gave to each day."""
        queries = self.query(state).view(len(state), self.heads, -1)  # (B, heads, token)
        scores = queries @ keys.mT * keys.shape[2] ** -0.5  # (B, heads, DAYS)
        day_weights = scores.float().softmax(2)
        found = day_weights @ values  # (B, heads, DAY_FEATURES)
        return self.output(found.flatten(1)), day_weights


class Block(nn.Module):
    """A residual feed-forward block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.LayerNorm(width), Dense(width, width), nn.SiLU(), Dense(width, width))

    def forward(self, state: Tensor) -> Tensor:
        update: Tensor = self.layers(state)
        return state + update


class Head(nn.Module):
    """The forecast is a mix of *candidates*: what the attended days and the earlier weeks did in the target hour.

    The candidates are mixed unsquashed, so that a regular load is copied exactly.
    """

    def __init__(self, settings: HybridSettings) -> None:
        super().__init__()
        width = settings.head_width
        candidates = 2 * settings.heads + WEEKS
        self.state = Dense(settings.trunk_width, width)
        self.target = Dense(candidates + DAYS + 1, width, bias=False)
        self.ahead = nn.Parameter(torch.zeros(MAX_HORIZON, 2, width))  # a gain and a bias for each hour ahead
        self.hidden = Dense(width, width)
        self.output = Dense(width, SHAPE_OUTPUTS + candidates)
        nn.init.zeros_(self.output.weight)

    def forward(self, state: Tensor, day_weights: Tensor, inputs: Inputs, batch: Batch, ahead: Tensor) -> Tensor:
        # Gather what is known about each target hour.
        on_earlier_days = inputs.load.view(-1, DAYS, DAY)[:, :, ahead % DAY].mT  # (B, H, DAYS)
        in_earlier_weeks = inputs.load.view(-1, WEEKS, WEEK)[:, :, ahead].mT  # (B, H, WEEKS)
        attended_levels = (on_earlier_days[:, :, None] * day_weights[:, None]).sum(3)  # (B, H, heads)
        attended_anchors = (inputs.anchors[:, None] * day_weights).sum(2)  # (B, heads)
        attended_changes = attended_levels - attended_anchors[:, None]  # (B, H, heads)
        candidates = torch.cat([attended_levels, attended_changes, in_earlier_weeks], 2)  # (B, H, candidates)

        days_ahead = (batch.local_hour[:, None] % DAY + ahead) // DAY  # (B, H)
        day_off = is_day_off(batch, days_ahead)
        loads = squash(torch.cat([candidates, on_earlier_days], 2))
        target = self.target(torch.cat([loads, day_off[:, :, None]], 2))  # (B, H, width)

        # Combine that with the window's state.
        gain, bias = self.ahead[ahead].unbind(1)  # (H, width) each
        hidden = functional.silu(self.state(state)[:, None] * (1 + gain) + bias + target)  # (B, H, width)
        hidden = hidden + functional.silu(self.hidden(hidden))
        return _to_forecasts(self.output(hidden).float(), candidates)


def _to_forecasts(outputs: Tensor, candidates: Tensor) -> Tensor:
    """Turn the last layer's outputs into (B, H, OUTPUTS): the expected energy, and quantiles that cannot cross."""
    offset, skew, below, above = outputs[:, :, :SHAPE_OUTPUTS].unbind(2)  # (B, H) each
    mix = outputs[:, :, SHAPE_OUTPUTS:]  # (B, H, candidates)
    median = offset + (mix * candidates).sum(2) / 4
    below = functional.softplus(below)
    above = functional.softplus(above)
    # The quantiles are detached, so that the noisy squared error of the expected energy does not disturb them.
    expected = median.detach() + skew * (below + above).detach() / 2
    return torch.stack([expected, median - below, median, median + above], 2)
