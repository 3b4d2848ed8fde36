"""A GRU and a dilated causal TCN side by side over hourly steps, both into attention, with Monte Carlo dropout."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from msgspec import Meta
from torch import Tensor, nn
from torch.nn import functional

from metercast.models.point.features import SEQUENCE_FEATURES, calendar_and_weather, matrix, moments, sequence, spectrum
from metercast.models.point.history import History
from metercast.models.point.network import Days, Network, Width
from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY

SUMMARY_FEATURES = 22  # 6 of calendar and weather, 4 moments and 12 Fourier terms
HEADS = 4
CHANGE_GAIN = 10  # A grid's hourly changes are a tenth the size of its load.
AGE_GAIN = 10  # Without it, the weights by age would not grow within the few steps of training.


@dataclass(frozen=True)
class GruTcnAttentionSettings:
    gru: bool = True
    tcn: bool = True
    attention: bool = True
    days: Days = 7
    width: Width = 24
    dense: Width = 128
    dropout: Annotated[float, Meta(ge=0, le=0.9)] = 0.1
    draws: Annotated[int, Meta(ge=0, le=1000)] = 30  # 0 turns Monte Carlo intervals off.


class GruTcnAttention(Network):
    learning_rate = 4e-3
    validate_every = 150

    def __init__(self, settings: GruTcnAttentionSettings) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        hours = settings.days * DAY
        self.embedding = nn.Linear(SEQUENCE_FEATURES + 1, width)  # A step also has its change of load.
        self.gru = nn.GRU(width, width, batch_first=True) if settings.gru else None
        self.tcn = Tcn(width, hours) if settings.tcn else None

        state_width = 2 * width if settings.gru and settings.tcn else width
        self.attend = Attention(state_width, hours) if settings.attention else None
        attended_width = HEADS * state_width if settings.attention else 0

        self.dense = nn.Linear(SUMMARY_FEATURES + state_width + attended_width, settings.dense)
        self.dropout = MonteCarloDropout(settings.dense, settings.dropout, settings.draws)
        self.output = nn.Linear(settings.dense, DAY)

    def inputs(self, history: History) -> tuple[Floats, Floats]:
        summary = calendar_and_weather(history) | moments(history) | spectrum(history)
        return sequence(history, self.settings.days * DAY), matrix(summary)

    def forward(self, steps: Tensor, summary: Tensor) -> Tensor:
        states = self._states(steps)  # (B, hours, state)
        parts = [summary, states[:, -1]]
        if self.attend is not None:
            attended = self.attend(states) @ states  # (B, HEADS, state)
            parts.append(attended.flatten(1))
        hidden = functional.relu(self.dense(torch.cat(parts, 1)))  # (B, dense)
        changes: Tensor = self.output(self.dropout(hidden))  # (B, draws, DAY)
        last_hour = steps[:, -1:, :1]
        return last_hour + changes

    @torch.no_grad()
    def attention(self, history: History) -> Floats | None:
        if self.attend is None:
            return None
        steps, _ = self.input_tensors(history)
        by_hour: Tensor = self.attend(self._states(steps)).mean((0, 1))
        by_day = by_hour.view(-1, DAY).sum(1)
        return by_day.flip(0).cpu().numpy()

    def _states(self, steps: Tensor) -> Tensor:
        """Return (B, hours, state): the outputs of the GRU and the TCN side by side, or without them the embedding."""
        load = steps[:, :, :1]
        changes = CHANGE_GAIN * load.diff(dim=1, prepend=load[:, :1])
        embedded: Tensor = self.embedding(torch.cat([steps, changes.asinh()], 2))  # (B, hours, width)
        branches = []
        if self.gru is not None:
            gru_states, _ = self.gru(embedded)
            branches.append(gru_states)
        if self.tcn is not None:
            branches.append(self.tcn(embedded))
        return torch.cat(branches, 2) if branches else embedded


class Tcn(nn.Module):
    """Causal convolutions of two taps, with dilations 1, 2, 4 and on until the last step sees the first."""

    def __init__(self, width: int, hours: int) -> None:
        super().__init__()
        depth = math.ceil(math.log2(hours))
        self.layers = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(depth))

    def forward(self, steps: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            dilation = 2**depth
            earlier = functional.pad(steps, (0, 0, dilation, -dilation))  # the steps, delayed by the dilation
            steps = steps + functional.relu(layer(torch.cat([earlier, steps], 2))) / 2
        return steps


class Attention(nn.Module):
    """The last step asks, and each head weighs all steps by their content and their age."""

    def __init__(self, width: int, hours: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, HEADS * width)
        self.age = nn.Parameter(torch.zeros(HEADS, hours))

    def forward(self, states: Tensor) -> Tensor:
        queries = self.query(states[:, -1]).view(len(states), HEADS, -1)  # (B, HEADS, width)
        by_content: Tensor = queries @ states.mT * states.shape[2] ** -0.5  # (B, HEADS, hours)
        return (by_content + AGE_GAIN * self.age).softmax(2)


class MonteCarloDropout(nn.Module):
    """Dropout that stays on in forecasts. Its masks are drawn once, so a forecast is the same in any batch."""

    masks: Tensor

    def __init__(self, width: int, rate: float, draws: int) -> None:
        super().__init__()
        self.rate = rate
        draws = max(draws, 1)
        dropped = min(round(rate * draws), draws - 1)
        # Every unit is dropped from equally many draws, so their mean is the forecast without dropout.
        is_kept = torch.rand(draws, width).argsort(0) >= dropped
        self.register_buffer("masks", is_kept * (draws / (draws - dropped)))

    def forward(self, hidden: Tensor) -> Tensor:
        """Turn (B, width) into (B, draws, width). Training makes a single, random draw."""
        if self.training:
            return functional.dropout(hidden, self.rate)[:, None]
        return hidden[:, None] * self.masks
