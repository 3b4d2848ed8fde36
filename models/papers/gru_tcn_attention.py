"""A GRU and a dilated causal TCN side by side over hourly steps, both into attention, with Monte Carlo dropout."""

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

SUMMARY_FEATURES = 22
HEADS = 4


@dataclass(frozen=True)
class GruTcnAttentionSettings:
    gru: bool = True
    tcn: bool = True
    attention: bool = True
    days: Days = 7
    width: Width = 24
    dense: Width = 128
    dropout: Annotated[float, Meta(ge=0, le=0.9)] = 0.1
    draws: Annotated[int, Meta(ge=0, le=1000)] = 30  # 0 turns Monte Carlo intervals off


class GruTcnAttention(Network):
    learning_rate = 4e-3
    check_steps = 150

    def __init__(self, settings: GruTcnAttentionSettings) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        hours = settings.days * DAY
        self.embedding = nn.Linear(SEQUENCE_FEATURES + 1, width)
        self.gru = nn.GRU(width, width, batch_first=True) if settings.gru else None
        self.tcn = Tcn(width, hours) if settings.tcn else None
        state = width * max(1, settings.gru + settings.tcn)
        self.attend = Attention(state, hours) if settings.attention else None
        self.dense = nn.Linear(state * (1 + HEADS * settings.attention) + SUMMARY_FEATURES, settings.dense)
        self.dropout = MonteCarloDropout(settings.dense, settings.dropout, settings.draws)
        self.output = nn.Linear(settings.dense, DAY)

    def inputs(self, history: History) -> tuple[Floats, Floats]:
        summary = calendar_and_weather(history) | moments(history) | spectrum(history)
        return sequence(history, self.settings.days * DAY), matrix(summary)

    def forward(self, steps: Tensor, summary: Tensor) -> Tensor:
        states = self._states(steps)
        seen = [summary, states[:, -1]]
        if self.attend:
            seen.append((self.attend(states) @ states).flatten(1))
        hidden = self.dropout(functional.relu(self.dense(torch.cat(seen, 1))))  # (B, draws, dense)
        hours: Tensor = steps[:, -1:, :1] + self.output(hidden)
        return hours

    @torch.no_grad()
    def attention(self, history: History) -> Floats | None:
        if not self.attend:
            return None
        by_hour: Tensor = self.attend(self._states(self.tensors(history)[0])).mean((0, 1))
        return by_hour.view(-1, DAY).sum(1).flip(0).cpu().numpy()

    def _states(self, steps: Tensor) -> Tensor:
        """(B, hours, state). Changes are given too, enlarged, as they are a tenth the size of a grid's load."""
        changes = 10 * steps[:, :, :1].diff(dim=1, prepend=steps[:, :1, :1])
        embedded = self.embedding(torch.cat([steps, changes.asinh()], 2))
        branches = [self.gru(embedded)[0]] if self.gru else []
        branches += [self.tcn(embedded)] if self.tcn else []
        return torch.cat(branches or [embedded], 2)


class Tcn(nn.Module):
    """Causal convolutions of two taps, with dilations 1, 2, 4 and on until the last step sees the first."""

    def __init__(self, width: int, hours: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(2 * width, width) for _ in range((hours - 1).bit_length()))

    def forward(self, steps: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            earlier = functional.pad(steps, (0, 0, 2**depth, -(2**depth)))
            steps = steps + functional.relu(layer(torch.cat([earlier, steps], 2))) / 2
        return steps


class Attention(nn.Module):
    """The last step asks, and each head weighs all steps by their content and their age."""

    def __init__(self, width: int, hours: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, HEADS * width)
        self.age = nn.Parameter(torch.zeros(HEADS, hours))

    def forward(self, states: Tensor) -> Tensor:
        queries = self.query(states[:, -1]).view(len(states), HEADS, -1)
        scores: Tensor = queries @ states.mT * states.shape[2] ** -0.5 + 10 * self.age  # so that it learns in time
        return scores.softmax(2)  # (B, HEADS, hours)


class MonteCarloDropout(nn.Module):
    """Dropout that stays on in forecasts. Its masks are drawn once, so a forecast is the same in any batch."""

    masks: Tensor

    def __init__(self, width: int, rate: float, draws: int) -> None:
        super().__init__()
        # Every unit is dropped from equally many draws, so their mean is the forecast without dropout.
        draws, dropped = max(draws, 1), min(round(rate * draws), max(draws - 1, 0))
        self.rate = rate
        self.register_buffer("masks", (torch.rand(draws, width).argsort(0) >= dropped) * (draws / (draws - dropped)))

    def forward(self, hidden: Tensor) -> Tensor:
        return functional.dropout(hidden, self.rate)[:, None] if self.training else hidden[:, None] * self.masks
