"""The history that a meter leaves when its clock moves by a week or more. It gets it back if the clock returns."""

import numpy as np

from metercast.stream.jit import compiled
from metercast.stream.meters.history import end_history_at, is_estimated, kwh_at, set_hour
from metercast.stream.meters.layout import HISTORY_HOURS, NEVER, PAGE_SLOTS, MeterState, Slot
from metercast.stream.meters.slots import ESTIMATE, RECEIVED, erase_slots
from metercast.stream.meters.store import PagePool, keep_pages, take_pages
from metercast.stream.structs import Array

ASIDE_PAGES = HISTORY_HOURS // PAGE_SLOTS


@compiled
def move_history(meter: MeterState, pool: PagePool, closed_hour: int, puts_aside: bool) -> None:
    """Make the history end with this hour. Each of its hours is the meter's own if actual, and else the one aside.

    If `puts_aside`, the history as it was takes the place of the one aside.
    """
    if not meter.pages.aside.count:
        take_pages(pool, meter.pages.aside, ASIDE_PAGES)
    aside = slots_aside(meter, pool)
    left_hour = meter.history.closed_hour
    # An hour has the same place in both histories, so the two can be exchanged place by place.
    for hour in range(closed_hour + 1 - HISTORY_HOURS, closed_hour + 1):
        other = aside[hour % HISTORY_HOURS]
        kwh = kwh_at(meter, hour)
        estimated = not np.isnan(kwh) and is_estimated(meter, hour)
        is_aside = 0 <= meter.aside.closed_hour - hour < HISTORY_HOURS and not np.isnan(other.kwh)
        if is_aside and (np.isnan(kwh) or estimated):
            kwh = other.kwh
            estimated = other.flags & ESTIMATE != 0
        if puts_aside:
            other.kwh = meter.history.kwh[hour % HISTORY_HOURS]
            other.flags = RECEIVED | ESTIMATE if is_estimated(meter, hour) else RECEIVED
        set_hour(meter, hour, kwh, estimated)
    end_history_at(meter, closed_hour)
    if puts_aside:
        meter.aside.closed_hour = left_hour


@compiled
def drop_aside(meter: MeterState, pool: PagePool) -> None:
    erase_slots(slots_aside(meter, pool))
    keep_pages(meter.pages.aside, 0)
    meter.aside.closed_hour = NEVER


@compiled
def slots_aside(meter: MeterState, pool: PagePool) -> Array[Slot]:
    span = meter.pages.aside
    return pool.slots[span.first * PAGE_SLOTS : (span.first + span.count) * PAGE_SLOTS]
