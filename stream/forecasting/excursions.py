"""Hiding from the model a stretch of hours that has come and gone, and is unlike all the others.

Cleaning lets such hours in: a day of Wh that were sent as kWh may be a new level, and a dead sensor may be an empty
house. They are hidden only in the window, so a load that comes back next week is seen both times.
"""

from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Floats
from metercast.stream.calendar import DAY
from metercast.stream.jit import compiled

OVER_HOURS = 3  # An excursion is over once this many later hours are known.
LONGEST_LULL_HOURS = 5  # A longer one parts two excursions, as the night does a works' shifts.
EDGE_RATIO = 3  # Hours above this many times the latest ones belong to the excursion beside them.
EXCURSION_SHARE = 0.25  # of the outlier factor. Hiding is safer than cleaning, since the stretch must be the only one.
WRONG_UNIT_SHARE = 5  # of the outlier factor. Until a day has passed, a smaller stretch may be the first of many.
SHORTEST_DAYTIME_HOURS = 5
LONGEST_DAYTIME_HOURS = 18
DEAD_HOURS = 12  # of zeros are a dead sensor or a power cut, if the meter hardly has others.
MOST_OTHER_ZEROS = 3


class _Stretch(NamedTuple):
    first: int
    end: int


@compiled
def hide_excursion(hours: Floats, outlier_factor: float, plausible_kwh: float) -> bool:
    """Mask the stretch around the largest hour if that towers over all the rest, and return True if so."""
    factor = max(EXCURSION_SHARE * outlier_factor, EDGE_RATIO)
    peak = _place_of_largest(hours)
    peak_kwh = abs(hours[peak])
    latest_kwh = _largest(hours[-OVER_HOURS:])
    if peak_kwh <= max(plausible_kwh, factor * latest_kwh):
        return False
    first, end = _stretch_around(hours, peak, max(plausible_kwh, EDGE_RATIO * latest_kwh))
    known_before = _count_known(hours[:first])
    known_after = _count_known(hours[end:])
    is_over = known_after >= OVER_HOURS
    is_exception = end - first <= known_before + known_after
    rest_kwh = max(_largest(hours[:first]), _largest(hours[end:]))
    if known_after < DAY:
        # Against a night without load, any day is huge. That may be a new works' first shift, or the sun after snow.
        is_daytime = SHORTEST_DAYTIME_HOURS <= end - first <= LONGEST_DAYTIME_HOURS
        is_over &= not (is_daytime and (known_before < DAY or hours[peak] < 0))
        factor = WRONG_UNIT_SHARE * outlier_factor
    if not (is_over and is_exception) or peak_kwh <= factor * rest_kwh:
        return False
    hours[first:end] = np.nan
    return True


@compiled
def hide_dead_stretch(hours: Floats, jitter_kwh: float) -> bool:
    """Mask the longest run of zeros if it is over and leaves a day of history, and return True if so."""
    longest = _Stretch(0, 0)
    first = zeros = 0
    for place in range(len(hours)):
        if abs(hours[place]) <= jitter_kwh:
            zeros += 1
            if place + 1 - first > longest.end - longest.first:
                longest = _Stretch(first, place + 1)
        else:
            first = place + 1
    length = longest.end - longest.first
    is_exception = zeros <= length + MOST_OTHER_ZEROS
    if length < DEAD_HOURS or longest.end == len(hours) or not is_exception or _count_known(hours) < length + DAY:
        return False
    hours[longest.first : longest.end] = np.nan
    return True


@compiled
def _stretch_around(hours: Floats, peak: int, edge_kwh: float) -> _Stretch:
    first = last = peak
    for place in range(peak - 1, -1, -1):
        if abs(hours[place]) > edge_kwh and first - place <= LONGEST_LULL_HOURS + 1:
            first = place
    for place in range(peak + 1, len(hours)):
        if abs(hours[place]) > edge_kwh and place - last <= LONGEST_LULL_HOURS + 1:
            last = place
    return _Stretch(first, last + 1)


@compiled
def _place_of_largest(hours: Floats) -> int:
    largest = len(hours) - 1  # The origin is always known.
    for place in range(len(hours)):
        if abs(hours[place]) > abs(hours[largest]):
            largest = place
    return largest


@compiled
def _largest(hours: Floats) -> float:
    largest_kwh = 0.0
    for kwh in hours:
        if abs(kwh) > largest_kwh:
            largest_kwh = abs(kwh)
    return largest_kwh


@compiled
def _count_known(hours: Floats) -> int:
    count = 0
    for kwh in hours:
        count += not np.isnan(kwh)
    return count
