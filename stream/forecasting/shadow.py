"""A candidate model that is scored live beside the one in service. Nothing of it is published or stored."""

from collections.abc import Sequence

import numpy as np

from metercast.stream.arrays import Flags, Floats
from metercast.stream.meters.layout import OUTPUTS
from metercast.stream.windows import Model, Windows

_NONE = (0, [np.nan] * len(OUTPUTS))


class Shadow:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._pending: dict[str, tuple[int, list[float]]] = {}  # each meter's target hour and forecast

    def step(self, meter_ids: Sequence[str], windows: Windows, served: Flags) -> Floats:
        """(n, OUTPUTS): what it had forecast for each window's `outcome`, or NaN. Then it forecasts the `served`."""
        forecasts = np.full((windows.size, len(OUTPUTS)), np.nan)
        if served.any():
            forecasts[served] = self.model.predict(windows.take(served), 1)[:, 0]
        earlier = []
        columns = (windows.outcome_hour, windows.origin + 1, forecasts)
        for meter_id, outcome_hour, target, forecast in zip(meter_ids, *(c.tolist() for c in columns), strict=True):
            hour, pending = self._pending.get(meter_id, _NONE)
            earlier.append(pending if hour == outcome_hour else _NONE[1])
            self._pending[meter_id] = target, forecast
        return np.array(earlier, np.float32)
