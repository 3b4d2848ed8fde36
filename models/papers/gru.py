"""Stacked GRUs over three days of load, calendar and weather; flattened into the next 24 hours."""

from dataclasses import dataclass

from torch import Tensor, nn

from metercast.models.point.features import SEQUENCE_FEATURES, sequence
from metercast.models.point.history import History
from metercast.models.point.network import Hours, Layers, Network, Width
from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY


@dataclass(frozen=True)
class GruSettings:
    hours: Hours = 72
    width: Width = 80
    layers: Layers = 3


class Gru(Network):
    batch_size = 30

    def __init__(self, settings: GruSettings) -> None:
        super().__init__()
        self.settings = settings
        self.gru = nn.GRU(SEQUENCE_FEATURES, settings.width, settings.layers, batch_first=True)
        self.output = nn.Linear(settings.hours * settings.width, DAY)

    def inputs(self, history: History) -> tuple[Floats]:
        return (sequence(history, self.settings.hours),)

    def forward(self, steps: Tensor) -> Tensor:
        states, _ = self.gru(steps)  # (B, hours, width)
        next_day: Tensor = self.output(states.flatten(1))  # (B, DAY)
        return next_day
