"""Moving a meter from hour to hour: opening the newest, and closing and cleaning those before it."""

from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Ints, Record, Records
from metercast.stream.ingest.cleaning import settle_hour
from metercast.stream.ingest.clock_jumps import JUMP_HOURS, mute_since_jump
from metercast.stream.jit import compiled
from metercast.stream.meters.history import (
    actual_at,
    is_estimated,
    open_weather,
    push_hour,
    rewind_history,
    start_history,
)
from metercast.stream.meters.layout import FAULTY, HISTORY_HOURS, NEVER_SWEPT, Rules
from metercast.stream.meters.slots import (
    FILL_HOURS,
    LEVEL_HOURS,
    flags_at,
    is_complete,
    move_ring,
    open_hour,
    ring_of,
    slots_needed,
)

# The counters that the kernel advances.
POSITION, WINDOWS, PAGES, GAPS, OUTLIERS, DISCARDED = range(6)


class Work(NamedTuple):
    """What every step of the kernel needs. `slots` and `entries` are two views of the store's pages."""

    slots: Records
    entries: Records
    counters: Ints


@compiled
def move_to(meter: Record, work: Work, rules: Rules, hour: int, interval_s: int) -> Records:
    """Make the ring ready for a reading of this hour and length, and return it."""
    is_first = not meter.slots_per_hour
    slots_per_hour = slots_needed(meter, interval_s)
    if slots_per_hour != meter.slots_per_hour:
        work.counters[PAGES] += move_ring(meter, work.slots, rules, work.counters[PAGES], slots_per_hour)
    ring = ring_of(meter, work.slots, rules)
    if is_first:
        start_history(meter, hour)
    if hour - meter.newest >= JUMP_HOURS:
        meter.jumped_from = meter.newest
        meter.jumped_to = hour
        meter.origin = hour - 1
        meter.reach = NEVER_SWEPT
    if hour > meter.newest:
        close_through(meter, ring, rules, hour - 1, work.counters)
        open_weather(meter, hour)
        open_hour(meter, ring, hour)
    return ring


@compiled
def go_back(meter: Record, ring: Records, hour: int) -> None:
    """Give up what a wrong clock put in this hour and after it."""
    if hour <= meter.newest:  # else one channel jumped alone
        mute_since_jump(meter)
        rewind_history(meter, hour)
        open_weather(meter, hour)
        open_hour(meter, ring, hour)
        meter.reach = NEVER_SWEPT
    meter.jumped_to = hour
    for channel in range(len(meter.heard)):
        meter.heard[channel] = min(meter.heard[channel], hour)


@compiled
def close_through(meter: Record, ring: Records, rules: Rules, last: int, counters: Ints) -> None:
    while meter.closed < last:
        if meter.closed > meter.newest + FILL_HOURS + HISTORY_HOURS:  # nothing is left to age
            meter.closed = last
            return
        push_hour(meter, rules)
        hour = int(meter.closed)
        if hour > meter.newest + FILL_HOURS:
            continue
        # Readings replaced lately are put back if this hour shows that they began a new level.
        doubt = False
        for earlier in range(hour - LEVEL_HOURS, hour):
            doubt |= is_estimated(meter, earlier)
            if doubt and _rests_on_ring(meter, ring, rules, earlier):
                settle_hour(meter, ring, rules, earlier)
        gaps, outliers = settle_hour(meter, ring, rules, hour)
        counters[GAPS] += gaps
        counters[OUTLIERS] += outliers


@compiled
def settle_from(meter: Record, ring: Records, rules: Rules, hour: int) -> None:
    """A change to a closed hour can complete a new level that began earlier, and alters the averages of later gaps."""
    for changed in range(hour - LEVEL_HOURS, meter.closed + 1):
        if _rests_on_ring(meter, ring, rules, changed):
            settle_hour(meter, ring, rules, changed)


@compiled
def _rests_on_ring(meter: Record, ring: Records, rules: Rules, hour: int) -> bool:
    """Not so an hour that was backfilled, or whose slots were emptied by going back: settling would erase it."""
    is_actual = not np.isnan(actual_at(meter, hour))
    if hour >= meter.newest - rules.correction_hours:
        return bool(hour >= meter.jumped_to or not is_actual or is_complete(meter, ring, hour))
    flags = 0  # all that can still change is the verdict on a reading
    for slot in range(hour * meter.slots_per_hour, (hour + 1) * meter.slots_per_hour):
        flags |= flags_at(meter, ring, slot)
    return bool(flags & FAULTY and not is_actual)
