"""Four residual convolutions, three LSTMs and two dense layers. A step is a day, and its hours are the channels."""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional

from metercast.models.point.history import History
from metercast.models.point.network import Days, Layers, Network, Width
from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY

FIRST_KERNEL = 7
RESIDUAL_KERNELS = (5, 3, 1)
OUTPUT_HOURS = 60  # This follows the paper. The engine asks for 48 at most.


@dataclass(frozen=True)
class RcnnLstmSettings:
    days: Days = 7
    filters: Width = 64
    width: Width = 100
    layers: Layers = 3
    dense: Width = 128


class RcnnLstm(Network):
    learning_rate = 2e-3

    def __init__(self, settings: RcnnLstmSettings) -> None:
        super().__init__()
        self.settings = settings
        filters = settings.filters
        self.first = nn.Conv1d(DAY, filters, FIRST_KERNEL, padding="same")
        self.residual = nn.ModuleList(
            nn.Conv1d(filters, filters, kernel, padding="same") for kernel in RESIDUAL_KERNELS
        )
        self.lstm = nn.LSTM(filters, settings.width, settings.layers, batch_first=True)
        self.dense = nn.Linear(settings.width, settings.dense)
        self.output = nn.Linear(settings.dense, OUTPUT_HOURS)

    def inputs(self, history: History) -> tuple[Floats]:
        hours = history.load[:, -self.settings.days * DAY :]
        return (hours.reshape(len(history), self.settings.days, DAY),)

    def forward(self, days: Tensor) -> Tensor:
        patterns = functional.relu(self.first(days.mT))  # (B, filters, days)
        for convolution in self.residual:
            patterns = patterns + functional.relu(convolution(patterns))
        states, _ = self.lstm(patterns.mT)  # (B, days, width)
        hidden = functional.relu(self.dense(states[:, -1]))  # (B, dense)
        hours: Tensor = self.output(hidden)  # (B, OUTPUT_HOURS)
        return hours
