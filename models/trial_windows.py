"""A few made-up windows, for trying a model before there are real ones."""

import numpy as np

from metercast.stream.calendar import DAY, WEEK
from metercast.stream.forecasting.features import statistics_of
from metercast.stream.windows import QUARTER_LAGS, WINDOW_HOURS, Windows, empty_windows

COUNT = 4
FIRST_ORIGIN = 490_000  # in November 2025
HOURS_APART = 41  # so that they differ in their weekday and their time of day


def trial_windows(lowest_kwh: float, highest_kwh: float) -> Windows:
    """Return windows with a noisy daily cycle in this range. Every other one is of a new, hourly meter."""
    rng = np.random.default_rng(0)
    windows = Windows._make(map(np.zeros_like, empty_windows(COUNT)))
    windows.origin[:] = FIRST_ORIGIN + HOURS_APART * np.arange(COUNT)
    windows.local_hour[:] = windows.origin + 1
    windows.holidays[:] = rng.random(windows.holidays.shape) < 0.3

    hours = windows.local_hour[:, None] + np.arange(-WINDOW_HOURS, 0)
    cycle = np.sin(2 * np.pi * hours / DAY)
    shares = 0.5 + 0.3 * cycle + rng.uniform(-0.2, 0.2, cycle.shape)
    windows.load[:] = lowest_kwh + (highest_kwh - lowest_kwh) * shares
    windows.last_actual[:] = windows.load[:, -1]
    quartered = windows.load[:, [-1 - lag for lag in QUARTER_LAGS]]
    windows.quarters[:] = quartered[:, :, None] * rng.dirichlet([5] * 4, quartered.shape)
    windows.weather[:] = np.stack([10 + 5 * cycle[:, -DAY:], 70 - 15 * cycle[:, -DAY:]], 1)

    windows.load[1::2, : -3 * DAY] = np.nan
    windows.quarters[1::2] = np.nan
    windows.weather[1::2] = np.nan
    windows.statistics[:] = statistics_of(windows.load[:, WEEK:])
    return windows
