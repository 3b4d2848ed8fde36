"""Stacked bidirectional LSTMs over two days of load, calendar and weather; flattened into the next 24 hours."""

from dataclasses import dataclass

from torch import Tensor, nn

from metercast.models.point.features import SEQUENCE_FEATURES, sequence
from metercast.models.point.history import History
from metercast.models.point.network import Hours, Layers, Network, Width
from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY


@dataclass(frozen=True)
class BiLstmSettings:
    hours: Hours = 48
    width: Width = 70
    layers: Layers = 3


class BiLstm(Network):
    batch_size = 30

    def __init__(self, settings: BiLstmSettings) -> None:
        super().__init__()
        self.settings = settings
        self.lstm = nn.LSTM(SEQUENCE_FEATURES, settings.width, settings.layers, batch_first=True, bidirectional=True)
        self.output = nn.Linear(settings.hours * 2 * settings.width, DAY)

    def inputs(self, history: History) -> tuple[Floats]:
        return (sequence(history, self.settings.hours),)

    def forward(self, steps: Tensor) -> Tensor:
        states, _ = self.lstm(steps)  # (B, hours, 2 * width)
        next_day: Tensor = self.output(states.flatten(1))  # (B, DAY)
        return next_day
