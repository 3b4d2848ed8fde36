"""Rolling statistics of a meter's hours."""

import numpy as np

from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY
from metercast.stream.jit import compiled, kernel

STATISTICS = ("mean", "deviation", "skewness", "kurtosis", "scale", "known_hours", "lowest", "highest")
MEAN, DEVIATION, SKEWNESS, KURTOSIS, SCALE, KNOWN_HOURS, LOWEST, HIGHEST = range(len(STATISTICS))

# Floors on the scale, for meters whose load never changes.
SMALLEST_SCALE_KWH = 1e-4
SMALLEST_SCALE_SHARE = 2e-3


def statistics_of(hours: Floats) -> Floats:
    """`STATISTICS` for each row of hours. The last hour of each must be known."""
    out = np.empty((len(hours), len(STATISTICS)), np.float32)
    _each_row(hours, out)
    return out


@kernel
def _each_row(hours: Floats, out: Floats) -> None:
    for row in range(len(hours)):
        rolling_statistics(hours[row], out[row])


@compiled
def rolling_statistics(hours: Floats, out: Floats) -> None:
    """The four moments of the last day; and of all hours the count, the range and the mean change, or *scale*."""
    _moments(hours[-DAY:], out)
    change = 0.0
    changes = 0
    known = 0
    lowest = highest = previous = hours[-1]
    for index in range(len(hours) - 1, -1, -1):
        kwh = hours[index]
        if not np.isnan(kwh):
            change = change + abs(kwh - previous)
            changes = known
            known = known + 1
            lowest = min(lowest, kwh)
            highest = max(highest, kwh)
            previous = kwh
    floor = max(SMALLEST_SCALE_KWH, SMALLEST_SCALE_SHARE * abs(out[MEAN]))
    out[SCALE] = max(change / max(changes, 1), floor)
    out[KNOWN_HOURS] = known
    out[LOWEST] = lowest
    out[HIGHEST] = highest


@compiled
def _moments(hours: Floats, out: Floats) -> None:
    total = 0.0
    count = 0
    for kwh in hours:
        if not np.isnan(kwh):
            total = total + kwh
            count = count + 1
    mean = total / count
    second = 0.0
    third = 0.0
    fourth = 0.0
    for kwh in hours:
        if not np.isnan(kwh):
            square = (kwh - mean) ** 2
            second = second + square
            third = third + square * (kwh - mean)
            fourth = fourth + square * square
    variance = second / count
    varies = variance > 1e-12 * mean * mean  # else the higher moments would only describe rounding
    out[MEAN] = mean
    out[DEVIATION] = np.sqrt(variance)
    out[SKEWNESS] = third / count / (variance * np.sqrt(variance)) if varies else 0
    out[KURTOSIS] = fourth / count / variance**2 - 3 if varies else 0
