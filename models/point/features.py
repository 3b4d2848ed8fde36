"""The papers' features, by name. Each is a column with a value for every row of a `History`."""

import numpy as np

from metercast.models.point.history import CONTEXT, FIRST_TARGET, History
from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.forecasting.features import DEVIATION, KURTOSIS, MEAN, SKEWNESS, statistics_of

Features = dict[str, Floats]

SEQUENCE_FEATURES = 1 + len(CONTEXT)  # the load, then the context
DAY_AHEAD_FEATURES = 9
EXTRA_FEATURES = 19

PERIODS = (WEEK, DAY, 12, 8)  # hours
_PHASES = 2 * np.pi * np.arange(-2 * WEEK, 0)[:, None] / np.array(PERIODS)  # (336, PERIODS), 0 at the target
_WAVES = np.concatenate([np.cos(_PHASES), np.sin(_PHASES)], 1) / WEEK


def calendar_and_weather(history: History) -> Features:
    """Return the context of the target hour."""
    context = history.context(FIRST_TARGET)[:, 0]
    return dict(zip(CONTEXT, context.T, strict=True))


def day_ahead(history: History) -> Features:
    """Return the nine features of the Panama paper."""
    load = history.load
    lags = {"day_mean": load[:, -DAY:].mean(1), "yesterday": load[:, -DAY], "last_week": load[:, -WEEK]}
    return calendar_and_weather(history) | lags


def moments(history: History) -> Features:
    """Return the four moments of the last 24 hours."""
    statistics = statistics_of(np.ascontiguousarray(history.load[:, -DAY:]))
    return {
        "day_mean": statistics[:, MEAN],
        "day_variance": statistics[:, DEVIATION] ** 2,
        # These two are squashed, as one spike would make them many times the rest.
        "day_skewness": np.arcsinh(statistics[:, SKEWNESS]),
        "day_kurtosis": np.arcsinh(statistics[:, KURTOSIS]),
    }


def spectrum(history: History) -> Features:
    """Return the Fourier terms of two weeks: each cycle's amplitude, and its value and slope at the target hour."""
    # The product is in float64, so that a row's result does not depend on the rest of the batch.
    values, slopes = np.split((history.load @ _WAVES).T, 2)  # (PERIODS, n) each
    terms = {"amplitude": np.hypot(values, slopes), "value": values, "slope": slopes}
    features = {}
    for term, by_period in terms.items():
        for period, column in zip(PERIODS, by_period, strict=True):
            features[f"{period}h_{term}"] = column
    return features


def recent(history: History) -> Features:
    """Return the last hour and its change, and the change into the target's time of day on two earlier days."""
    load = history.load
    return {
        "last_hour": load[:, -1],
        "last_change": load[:, -1] - load[:, -2],
        "change_yesterday": load[:, -DAY] - load[:, -DAY - 1],
        "change_last_week": load[:, -WEEK] - load[:, -WEEK - 1],
    }


def tabular(history: History, extra: bool) -> Features:
    """Return the features of a model that reads one row, with or without the option `extra_features`."""
    features = day_ahead(history)
    if extra:
        features |= recent(history) | moments(history) | spectrum(history)
    return features


def tabular_width(extra: bool) -> int:
    return DAY_AHEAD_FEATURES + EXTRA_FEATURES if extra else DAY_AHEAD_FEATURES


def matrix(features: Features) -> Floats:
    """Stack the columns into (n, features)."""
    return np.stack(list(features.values()), 1, dtype=np.float32)


def sequence(history: History, hours: int) -> Floats:
    """Return (n, hours, SEQUENCE_FEATURES): the load, calendar and weather of each of the last hours."""
    load = history.load[:, -hours:, None]
    return np.concatenate([load, history.context(np.arange(-hours, 0))], 2)
