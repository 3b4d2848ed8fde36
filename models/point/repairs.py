"""Repairs to a window's hours, in kWh. They change what one model reads, never the history that the engine keeps."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.meters.slots import AVERAGE_READINGS


def filled(load: Floats) -> Floats:
    """A window's two weeks, with a masked hour taken from another week, else from its time of day, else the last."""
    hours = load[:, WEEK:].copy()
    gappy = np.flatnonzero(np.isnan(hours).any(1))
    profile, older, newer = np.split(load[gappy], 3, 1)
    older = _or(older, _or(newer, profile))
    days = np.concatenate([older, _or(newer, older)], 1).reshape(-1, 2 * WEEK // DAY, DAY)
    counts = np.isfinite(days).sum(1, keepdims=True)
    typical = np.nansum(days, 1, float, keepdims=True) / np.where(counts, counts, np.nan)
    hours[gappy] = _or(_or(days, typical).reshape(-1, 2 * WEEK), load[gappy, -1:])
    return hours


def sigma_tested(hours: Floats, sigmas: float) -> Floats:
    """An hour that is too far from the mean of the ten before it becomes that mean.

    Those ten are taken as they came: fed its own replacements, the test would soon replace everything.
    """
    exact = hours.astype(float)
    out = hours.copy()
    mean, square = (
        uniform_filter1d(values, AVERAGE_READINGS, origin=-(AVERAGE_READINGS // 2))[:, :-AVERAGE_READINGS]
        for values in (exact, exact**2)
    )
    is_outlier = (exact[:, AVERAGE_READINGS:] - mean) ** 2 > sigmas**2 * (square - mean**2)
    np.copyto(out[:, AVERAGE_READINGS:], mean, where=is_outlier)
    return out


def interpolated(hours: Floats, actuals: Floats) -> Floats:
    """An hour that is missing from `actuals` becomes the mean of its neighbours, if both are there."""
    out = hours.copy()
    out[:, 1:-1] = _or(actuals[:, 1:-1], _or((actuals[:, :-2] + actuals[:, 2:]) / 2, hours[:, 1:-1]))
    return out


def _or(values: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isnan(values), otherwise, values)
