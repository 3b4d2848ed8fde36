"""Repairs to a window's hours, in kWh. They change what one model reads, never the history that the engine keeps."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.meters.slots import AVERAGE_READINGS


def filled(load: Floats) -> Floats:
    """Return the windows' last two weeks with every masked hour filled.

    Such an hour is taken from another week, else from the mean at its time of day, else from the last hour.
    """
    hours = load[:, WEEK:].copy()
    with_gaps = np.flatnonzero(np.isnan(hours).any(1))
    profile, older_week, newer_week = np.split(load[with_gaps], 3, 1)
    older_week = _first_known(older_week, newer_week, profile)
    newer_week = _first_known(newer_week, older_week)

    days = np.concatenate([older_week, newer_week], 1).reshape(-1, 2 * WEEK // DAY, DAY)
    known_days = np.isfinite(days).sum(1, keepdims=True)
    typical_day = np.nansum(days, 1, dtype=float, keepdims=True) / np.where(known_days > 0, known_days, np.nan)
    last_hour = load[with_gaps, -1, None, None]
    hours[with_gaps] = _first_known(days, typical_day, last_hour).reshape(-1, 2 * WEEK)
    return hours


def sigma_tested(hours: Floats, sigmas: float) -> Floats:
    """Replace each hour that is too many deviations from the mean of the ten before it by that mean.

    Those ten are taken as they came: fed its own replacements, the test would soon replace everything.
    """
    exact = hours.astype(float)
    mean = _mean_of_earlier_hours(exact)
    variance = _mean_of_earlier_hours(exact**2) - mean**2
    is_outlier = (exact[:, AVERAGE_READINGS:] - mean) ** 2 > sigmas**2 * variance
    tested = hours.copy()
    np.copyto(tested[:, AVERAGE_READINGS:], mean, where=is_outlier)
    return tested


def interpolated(hours: Floats, actuals: Floats) -> Floats:
    """Replace each hour that is missing from `actuals` by the mean of its neighbours, if both are there."""
    mean_of_neighbours = (actuals[:, :-2] + actuals[:, 2:]) / 2
    repaired = hours.copy()
    repaired[:, 1:-1] = _first_known(actuals[:, 1:-1], mean_of_neighbours, hours[:, 1:-1])
    return repaired


def _mean_of_earlier_hours(hours: Floats) -> Floats:
    """Return the mean of the ten hours before each hour, from the eleventh on."""
    # With this origin, each mean is that of an hour and the nine after it.
    means: Floats = uniform_filter1d(hours, AVERAGE_READINGS, origin=-(AVERAGE_READINGS // 2))
    return means[:, :-AVERAGE_READINGS]


def _first_known(values: Floats, *fallbacks: Floats) -> Floats:
    """Fill each NaN from the first of the fallbacks that has a number there."""
    for fallback in fallbacks:
        values = np.where(np.isnan(values), fallback, values)
    return values
