"""Each meter's closed hours: two weeks in full, and a decaying weekly profile of everything older."""

import numpy as np

from metercast.stream.calendar import DAY, WEEK
from metercast.stream.jit import compiled
from metercast.stream.meters.facts import plausible_kw
from metercast.stream.meters.layout import HISTORY_HOURS, MeterState
from metercast.stream.meters.rules import Rules

PROFILE_RATE = 0.3  # the weight of the newest week


@compiled
def is_in_history(meter: MeterState, hour: int) -> bool:
    return 0 <= meter.history.closed_hour - hour < HISTORY_HOURS


@compiled
def kwh_at(meter: MeterState, hour: int) -> float:
    """Return an hour's energy, or NaN if it is masked or outside the history."""
    return float(meter.history.kwh[hour % HISTORY_HOURS]) if is_in_history(meter, hour) else np.nan


@compiled
def is_estimated(meter: MeterState, hour: int) -> bool:
    byte, bit = divmod(hour % HISTORY_HOURS, 8)
    return bool(meter.history.estimated[byte] >> bit & 1)


@compiled
def actual_at(meter: MeterState, hour: int) -> float:
    """Return an hour's energy if all its readings were real, and else NaN: nothing may learn from a replacement."""
    return np.nan if is_estimated(meter, hour) else kwh_at(meter, hour)


@compiled
def start_history(meter: MeterState, first_hour: int) -> None:
    meter.history.kwh[:] = np.nan
    meter.history.profile[:] = np.nan
    meter.history.closed_hour = first_hour - 1


@compiled
def scale_history(meter: MeterState, factor: float) -> None:
    for place in range(HISTORY_HOURS):
        meter.history.kwh[place] *= factor
    for place in range(WEEK):
        meter.history.profile[place] *= factor


@compiled
def turn_profile(meter: MeterState, hours: int) -> None:
    """Move the profile to a clock that is so many hours further ahead."""
    profile = meter.history.profile
    for _ in range(hours % WEEK):
        last = profile[-1]
        for place in range(WEEK - 1, 0, -1):
            profile[place] = profile[place - 1]
        profile[0] = last


@compiled
def set_hour(meter: MeterState, hour: int, kwh: float, estimated: bool) -> None:
    meter.history.kwh[hour % HISTORY_HOURS] = kwh
    byte, bit = divmod(hour % HISTORY_HOURS, 8)
    meter.history.estimated[byte] = meter.history.estimated[byte] & ~(1 << bit) | estimated << bit


@compiled
def mask_hour(meter: MeterState, hour: int) -> None:
    set_hour(meter, hour, np.nan, estimated=False)


@compiled
def mask_hours_from(meter: MeterState, first_hour: int) -> None:
    end = meter.history.closed_hour + 1
    for hour in range(max(first_hour, end - HISTORY_HOURS), end):
        mask_hour(meter, hour)


@compiled
def push_hour(meter: MeterState, rules: Rules) -> None:
    """Add one more hour, which is masked for now. The hour that it displaces joins the profile."""
    add_to_profile(meter, rules, meter.history.closed_hour + 1 - HISTORY_HOURS)
    meter.history.closed_hour += 1
    mask_hour(meter, meter.history.closed_hour)


@compiled
def add_to_profile(meter: MeterState, rules: Rules, hour: int) -> None:
    kwh = actual_at(meter, hour)
    if np.isnan(kwh):
        return
    hour_of_week = (hour + rules.shifts[meter.facts.calendar, hour]) % WEEK
    usual = meter.history.profile[hour_of_week]
    if not _is_unheard_of(meter, rules, abs(kwh), abs(usual)):
        meter.history.profile[hour_of_week] = kwh if np.isnan(usual) else usual + PROFILE_RATE * (kwh - usual)


@compiled
def _is_unheard_of(meter: MeterState, rules: Rules, kwh: float, usual_kwh: float) -> bool:
    """True for an old hour far above both the profile and the latest week. It would spoil the profile for months."""
    if kwh <= plausible_kw(meter) or kwh <= rules.outlier_factor * usual_kwh:
        return False
    known_hours = 0
    for ago in range(WEEK):
        recent_kwh = abs(kwh_at(meter, meter.history.closed_hour - ago))
        if kwh <= rules.outlier_factor * recent_kwh:
            return False
        known_hours += not np.isnan(recent_kwh)
    return known_hours >= DAY


@compiled
def end_history_at(meter: MeterState, hour: int) -> None:
    """Make this the newest closed hour. The caller must have written each of the two weeks up to it."""
    meter.history.closed_hour = hour
