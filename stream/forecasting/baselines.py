"""The baselines that every meter has. Each is read off its window, so each is up to date with every closed hour."""

import numpy as np

from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.jit import compiled, kernel
from metercast.stream.meters.history import PROFILE_RATE
from metercast.stream.meters.layout import BASELINES


def baseline_forecasts(load: Floats, horizon: int) -> Floats:
    """kWh by window, hour ahead and `BASELINES`. One whose hours are unknown repeats a simpler one."""
    out = np.empty((len(load), horizon, len(BASELINES)), np.float32)
    _fill(load, out, np.empty(WEEK // DAY, np.float32))
    return out


@kernel
def _fill(loads: Floats, out: Floats, scratch: Floats) -> None:
    for row, load in enumerate(loads):
        for ahead in range(out.shape[1]):
            yesterday = _known_or(load[ahead % DAY - DAY], load[-1])
            last_week = _known_or(load[ahead - WEEK], yesterday)
            week_median = _known_or(_median(load[ahead % DAY - WEEK :: DAY], scratch), yesterday)
            profile = load[ahead]
            for week in load[ahead + WEEK :: WEEK]:
                profile = _known_or(profile + PROFILE_RATE * (week - profile), _known_or(week, profile))
            for column, kwh in enumerate((load[-1], yesterday, last_week, week_median, _known_or(profile, last_week))):
                out[row, ahead, column] = kwh


@compiled
def _known_or(kwh: float | np.float32, otherwise: float | np.float32) -> np.float32:
    return np.float32(otherwise if np.isnan(kwh) else kwh)


@compiled
def _median(values: Floats, ordered: Floats) -> float:
    """Of the known values, by insertion: numba's own median allocates, and takes seconds to compile."""
    count = 0
    for value in values:
        if not np.isnan(value):
            place = count
            count = count + 1
            while place and ordered[place - 1] > value:
                ordered[place] = ordered[place - 1]
                place = place - 1
            ordered[place] = value
    return float(ordered[(count - 1) // 2] + ordered[count // 2]) / 2 if count else np.nan
