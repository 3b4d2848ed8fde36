"""river's online learners, scored live beside the model. They are never published, so they keep no stored state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from river import linear_model, optim, time_series

from metercast.models.settings import OnlineSettings
from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.engine import Challenger
from metercast.stream.forecasting.features import SCALE, statistics_of
from metercast.stream.windows import Windows

# river takes one gradient step for each call, and a call is slow. So lessons grow as there is less left to learn.
FIRST_LESSON_ROWS = 256
LESSON_SHARE = 200
MOST_SCALES = 20
MOST_UNITS = 100


def challengers(settings: OnlineSettings) -> list[Challenger]:
    wanted: list[tuple[bool, Challenger]] = [
        (settings.linear, Linear()),
        (settings.holt_winters, PerMeter("holt_winters", _holt_winters)),
        (settings.snarimax, PerMeter("snarimax", _snarimax)),
    ]
    return [challenger for enabled, challenger in wanted if enabled]


def _regressor(rate: float) -> Any:
    # With its default squared loss and plain SGD, river's regression diverges on real loads.
    return linear_model.LinearRegression(optim.AdaGrad(rate), optim.losses.Absolute(), intercept_lr=0)


class Linear:
    """One regression for all meters, from lags and rolling statistics to the next hour's change."""

    name = "linear"
    LAGS = np.array([2, 3, DAY - 1, DAY, DAY + 1, 2 * DAY, 2 * DAY + 1, WEEK, WEEK + 1])

    def __init__(self) -> None:
        self._regression = _regressor(0.05)
        self._seen = 0

    def step(self, meter_ids: Sequence[str], windows: Windows) -> Floats:  # noqa: ARG002
        rows = np.flatnonzero(~np.isnan(windows.load[:, -2]))
        earlier = windows.load[rows, WEEK:-1]
        statistics = statistics_of(earlier)
        previous = earlier[:, -1]
        mean, deviation, skewness, kurtosis = statistics[:, :4].T
        scale = statistics[:, SCALE]
        changes = (np.column_stack([earlier[:, -self.LAGS], mean]) - previous[:, None]) / scale[:, None]
        features = np.column_stack([changes, deviation / scale, skewness / 3, kurtosis / 10])
        features = np.nan_to_num(features).clip(-MOST_SCALES, MOST_SCALES)  # one NaN would ruin the weights for good
        targets = (windows.last_actual[rows] - previous) / scale

        forecasts = np.full(windows.size, np.nan, np.float32)
        size = max(FIRST_LESSON_ROWS, self._seen // LESSON_SHARE)
        self._seen = self._seen + len(rows)
        for first in range(0, len(rows), size):
            part = slice(first, first + size)
            lesson = pd.DataFrame(features[part])
            real = np.isfinite(targets[part])
            forecasts[rows[part]] = previous[part] + scale[part] * self._regression.predict_many(lesson).to_numpy()
            if real.any():
                self._regression.learn_many(lesson if real.all() else lesson[real], pd.Series(targets[part][real]))
        return forecasts


def _holt_winters() -> Any:
    return time_series.HoltWinters(alpha=0.4, beta=1e-6, gamma=0.15, seasonality=DAY)


def _snarimax() -> Any:
    return time_series.SNARIMAX(p=3, d=0, q=0, m=DAY, sp=7, regressor=_regressor(0.05))


@dataclass
class _Series:
    forecaster: Any
    unit: float  # the meter's mean load when the forecaster began
    next_hour: int
    hours: int = 0
    last: float = 1  # the latest real hour, in units

    def forecast(self) -> float:
        # HoltWinters raises before its first full season.
        return float(self.forecaster.forecast(1)[0]) * self.unit if self.hours >= DAY else np.nan

    def learn(self, kwh: float) -> None:
        """Seasons are positional, so an unknown hour is stepped over with the last known one."""
        self.last = self.last if np.isnan(kwh) else kwh / self.unit
        self.forecaster.learn_one(self.last)
        self.next_hour = self.next_hour + 1
        self.hours = self.hours + 1


class PerMeter:
    """A river forecaster for each meter, rebuilt from its history after a restart, a gap or a change of size."""

    def __init__(self, name: str, build: Callable[[], Any]) -> None:
        self.name = name
        self._build = build
        self._series: dict[str, _Series] = {}

    def step(self, meter_ids: Sequence[str], windows: Windows) -> Floats:
        forecasts = np.full(windows.size, np.nan, np.float32)
        actuals = windows.actuals()
        for index, (meter_id, origin) in enumerate(zip(meter_ids, windows.origin.tolist(), strict=True)):
            earlier = actuals[index, :-1]
            series = self._series.get(meter_id)
            if series is None or not 0 <= origin - series.next_hour <= DAY or abs(series.last) > MOST_UNITS:
                known = np.flatnonzero(~np.isnan(earlier))
                if len(known) < DAY or not (unit := float(np.abs(earlier[known]).mean())):
                    continue
                series = self._series[meter_id] = _Series(self._build(), unit, origin - len(earlier) + int(known[0]))
            for kwh in earlier[len(earlier) - (origin - series.next_hour) :].tolist():
                series.learn(kwh)
            forecasts[index] = series.forecast()
            series.learn(float(windows.last_actual[index]))
        return forecasts
