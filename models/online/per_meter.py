"""river's forecasters of a single series, with one for each meter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from river import time_series

from metercast.models.online.linear import robust_regression
from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY
from metercast.stream.windows import Windows

MAX_GROWTH = 100  # A meter whose load reaches this many times its first mean starts afresh.


def holt_winters() -> Any:
    return time_series.HoltWinters(alpha=0.4, beta=1e-6, gamma=0.15, seasonality=DAY)


def snarimax() -> Any:
    return time_series.SNARIMAX(p=3, d=0, q=0, m=DAY, sp=7, regressor=robust_regression())


@dataclass
class _Series:
    """One meter's forecaster, which works in units of the meter's size."""

    forecaster: Any
    unit_kwh: float  # the meter's mean load when the forecaster began
    next_hour: int
    hours_learnt: int = 0
    last_known: float = 1  # the latest real hour, in units

    def can_reach(self, hour: int) -> bool:
        """Return whether the forecaster can go on to this hour: no long gap lies between, and no change of size."""
        return 0 <= hour - self.next_hour <= DAY and abs(self.last_known) <= MAX_GROWTH

    def forecast(self) -> float:
        if self.hours_learnt < DAY:
            return np.nan  # HoltWinters raises before its first full season.
        return float(self.forecaster.forecast(1)[0]) * self.unit_kwh

    def learn(self, kwh: float) -> None:
        # Seasons are positional, so an unknown hour is stepped over with the last known one.
        if not np.isnan(kwh):
            self.last_known = kwh / self.unit_kwh
        self.forecaster.learn_one(self.last_known)
        self.next_hour += 1
        self.hours_learnt += 1


class PerMeter:
    """A river forecaster for each meter, rebuilt from its history after a restart, a gap or a change of size."""

    def __init__(self, name: str, new_forecaster: Callable[[], Any]) -> None:
        self.name = name
        self._new_forecaster = new_forecaster
        self._series: dict[str, _Series] = {}

    def step(self, meter_ids: Sequence[str], windows: Windows) -> Floats:
        """Forecast each window's last hour from the hours before it, then learn from that hour."""
        forecasts = np.full(windows.size, np.nan, np.float32)
        actuals = windows.actuals()
        for index, (meter_id, hour) in enumerate(zip(meter_ids, windows.origin.tolist(), strict=True)):
            series = self._caught_up(meter_id, hour, earlier=actuals[index, :-1])
            if series is not None:
                forecasts[index] = series.forecast()
                series.learn(float(windows.last_actual[index]))
        return forecasts

    def _caught_up(self, meter_id: str, hour: int, earlier: Floats) -> _Series | None:
        """Return the meter's series once it has learnt the `earlier` hours, which end just before `hour`."""
        series = self._series.get(meter_id)
        if series is None or not series.can_reach(hour):
            series = self._new_series(hour, earlier)
            if series is None:
                return None
            self._series[meter_id] = series
        hours_behind = hour - series.next_hour
        for kwh in earlier[len(earlier) - hours_behind :].tolist():
            series.learn(kwh)
        return series

    def _new_series(self, hour: int, earlier: Floats) -> _Series | None:
        """Start a series at the first known hour. Return None if under a day is known, or if all of it is zero."""
        known = np.flatnonzero(~np.isnan(earlier))
        if len(known) < DAY:
            return None
        unit_kwh = float(np.abs(earlier[known]).mean())
        if unit_kwh == 0:
            return None
        return _Series(self._new_forecaster(), unit_kwh, next_hour=hour - len(earlier) + int(known[0]))
