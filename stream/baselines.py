"""The baselines that every meter has. Each is read off its window, so each is up to date with every closed hour."""

import numpy as np

from stream.arrays import Floats
from stream.calendar import DAY, WEEK
from stream.history import PROFILE_RATE


def baseline_forecasts(load: Floats, horizon: int) -> Floats:
    """kWh by window, hour ahead and `BASELINES`. One whose hours are unknown repeats the one before it."""
    ahead = np.arange(horizon)
    last_hour = np.broadcast_to(load[:, -1:], (len(load), horizon))
    yesterday = _known_or(load[:, ahead % DAY - DAY], last_hour)
    last_week = _known_or(load[:, ahead - WEEK], yesterday)
    profile = load[:, ahead]
    for week in (load[:, ahead + WEEK], load[:, ahead + 2 * WEEK]):
        profile = _known_or(profile + PROFILE_RATE * (week - profile), _known_or(week, profile))
    return np.stack([last_hour, yesterday, last_week, _known_or(profile, last_week)], axis=-1)


def _known_or(values: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isnan(values), otherwise, values)
