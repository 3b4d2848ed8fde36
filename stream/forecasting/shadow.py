"""A candidate model that is scored live beside the one in service. Nothing of it is published or stored."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Flags, Floats
from metercast.stream.meters.layout import OUTPUTS
from metercast.stream.windows import Model, Windows

_NO_FORECAST = [np.nan] * len(OUTPUTS)


class _Pending(NamedTuple):
    hour: int
    forecast: list[float]


class Shadow:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._pending: dict[str, _Pending] = {}  # by meter

    def step(self, meter_ids: Sequence[str], windows: Windows, served: Flags) -> Floats:
        """Forecast the `served` windows. Return, as (n, OUTPUTS), what it had forecast for each `outcome`, or NaN."""
        forecasts = np.full((windows.size, len(OUTPUTS)), np.nan)
        if served.any():
            forecasts[served] = self.model.predict(windows.take(served), 1)[:, 0]
        earlier = []
        for meter_id, outcome_hour, origin, forecast in zip(
            meter_ids, windows.outcome_hour.tolist(), windows.origin.tolist(), forecasts.tolist(), strict=True
        ):
            pending = self._pending.get(meter_id)
            earlier.append(pending.forecast if pending and pending.hour == outcome_hour else _NO_FORECAST)
            self._pending[meter_id] = _Pending(origin + 1, forecast)
        return np.array(earlier, np.float32)
