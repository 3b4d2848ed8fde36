"""Windows as tensors."""

from typing import NamedTuple

import torch
from torch import Tensor

from metercast.stream.forecasting.features import SCALE
from metercast.stream.windows import Windows


class Batch(NamedTuple):
    """The fields of `Windows` that a network reads."""

    load: Tensor
    quarters: Tensor
    weather: Tensor
    statistics: Tensor
    last_actual: Tensor
    local_hour: Tensor
    holidays: Tensor

    def to_kwh(self, changes: Tensor) -> Tensor:
        """A network gives (B, H, OUTPUTS) changes from the last hour, in units of the meter's scale."""
        return self.load[:, -1, None, None] + self.statistics[:, SCALE, None, None] * changes

    def to_changes(self, kwh: Tensor) -> Tensor:
        return (kwh - self.load[:, -1:]) / self.statistics[:, SCALE, None]


def to_batch(windows: Windows, device: torch.device) -> Batch:
    columns = (torch.from_numpy(getattr(windows, name)) for name in Batch._fields)
    # A copy from pinned memory does not hold up the host.
    return Batch._make(c.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else c for c in columns)
