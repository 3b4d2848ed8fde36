"""The papers' features, by name. Each is a column with a value for every row of a `History`."""

import numpy as np

from metercast.models.point.history import CONTEXT, History
from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.forecasting.features import DEVIATION, KURTOSIS, MEAN, SKEWNESS, statistics_of

Features = dict[str, Floats]

SEQUENCE_FEATURES = 1 + len(CONTEXT)
PERIODS = (WEEK, DAY, 12, 8)  # hours
_PHASES = 2 * np.pi * np.arange(-2 * WEEK, 0)[:, None] / np.array(PERIODS)


def calendar_and_weather(history: History) -> Features:
    """Of the target hour."""
    return dict(zip(CONTEXT, history.context(np.zeros(1, int))[:, 0].T, strict=True))


def day_ahead(history: History) -> Features:
    """The nine of the Panama paper."""
    load = history.load
    lags = {"day_mean": load[:, -DAY:].mean(1), "yesterday": load[:, -DAY], "last_week": load[:, -WEEK]}
    return calendar_and_weather(history) | lags


def moments(history: History) -> Features:
    """Of the last 24 hours. The higher two are squashed, as one spike would make them many times the rest."""
    statistics = statistics_of(np.ascontiguousarray(history.load[:, -DAY:]))
    return {
        "day_mean": statistics[:, MEAN],
        "day_variance": statistics[:, DEVIATION] ** 2,
        "day_skewness": np.arcsinh(statistics[:, SKEWNESS]),
        "day_kurtosis": np.arcsinh(statistics[:, KURTOSIS]),
    }


def spectrum(history: History) -> Features:
    """The Fourier terms of two weeks at `PERIODS`: each cycle's amplitude, and its value and slope at the target."""
    waves = np.concatenate([np.cos(_PHASES), np.sin(_PHASES)], 1) / WEEK
    values, slopes = np.split((history.load @ waves).T, 2)  # in float64, so that the batch does not show
    parts = {"amplitude": np.hypot(values, slopes), "value": values, "slope": slopes}
    return {f"{period}h_{part}": parts[part][index] for part in parts for index, period in enumerate(PERIODS)}


def recent(history: History) -> Features:
    load = history.load
    changes = {"last_change": 1, "change_yesterday": DAY, "change_last_week": WEEK}
    return {"last_hour": load[:, -1]} | {name: load[:, -ago] - load[:, -ago - 1] for name, ago in changes.items()}


def tabular(history: History, extra: bool) -> Features:
    return day_ahead(history) | (recent(history) | moments(history) | spectrum(history) if extra else {})


def tabular_width(extra: bool) -> int:
    return 28 if extra else 9


def matrix(features: Features) -> Floats:
    return np.stack(list(features.values()), 1, dtype=np.float32)


def sequence(history: History, hours: int) -> Floats:
    """(n, hours, SEQUENCE_FEATURES): each of the last hours' load, calendar and weather."""
    return np.concatenate([history.load[:, -hours:, None], history.context(np.arange(-hours, 0))], 2)
