"""Three dense layers on the nine day-ahead features, trained by plain stochastic gradient descent."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from metercast.models.point.features import matrix, tabular, tabular_width
from metercast.models.point.history import History
from metercast.models.point.network import Layers, Network, Width
from metercast.stream.arrays import Floats


@dataclass(frozen=True)
class DeepMlpSettings:
    extra_features: bool = False
    width: Width = 95
    layers: Layers = 3


class DeepMlp(Network):
    learning_rate = 0.01
    batch_size = 50
    validate_every = 2000

    def __init__(self, settings: DeepMlpSettings) -> None:
        super().__init__()
        self.settings = settings
        self.layers = nn.Sequential()
        input_width = tabular_width(settings.extra_features)
        for _ in range(settings.layers):
            layer = nn.Linear(input_width, settings.width)
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
            self.layers.extend([layer, nn.ReLU()])
            input_width = settings.width
        self.output = nn.Linear(settings.width, 1)

    def optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), self.learning_rate, fused=True)

    def inputs(self, history: History) -> tuple[Floats]:
        return (matrix(tabular(history, self.settings.extra_features)),)

    def forward(self, features: Tensor) -> Tensor:
        next_hour: Tensor = self.output(self.layers(features))  # (B, 1)
        return next_hour
