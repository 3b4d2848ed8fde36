"""Moving a meter from hour to hour: opening the newest, and closing and cleaning those before it."""

from typing import NamedTuple

from stream.admission import JUMP_HOURS, is_return, mute_since_jump
from stream.arrays import Ints, Record, Records, compiled
from stream.cleaning import settle_hour
from stream.history import is_estimated, open_weather, push_hour, rewind_history, start_history
from stream.layout import HISTORY_HOURS, NEVER_SWEPT, Rules
from stream.slots import FILL_HOURS, LEVEL_HOURS, move_ring, open_hour, ring_of, slots_needed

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
    is_first, goes_back = not meter.slots_per_hour, is_return(meter, rules, hour)
    slots_per_hour = slots_needed(meter, interval_s)
    if slots_per_hour != meter.slots_per_hour:
        work.counters[PAGES] += move_ring(meter, work.slots, rules, work.counters[PAGES], slots_per_hour)
    ring = ring_of(meter, work.slots, rules)
    if is_first:
        start_history(meter, hour)
    if goes_back:
        mute_since_jump(meter)
        rewind_history(meter, hour)
        meter.jumped_to, meter.reach = hour, NEVER_SWEPT
        for channel in range(len(meter.heard)):
            meter.heard[channel] = min(meter.heard[channel], hour)
    elif hour - meter.newest >= JUMP_HOURS:
        meter.jumped_from, meter.jumped_to, meter.origin, meter.reach = meter.newest, hour, hour - 1, NEVER_SWEPT
    if goes_back or hour > meter.newest:
        close_through(meter, ring, rules, hour - 1, work.counters)
        open_weather(meter, hour)
        open_hour(meter, ring, hour)
    return ring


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
            if doubt:
                settle_hour(meter, ring, rules, earlier)
        gaps, outliers = settle_hour(meter, ring, rules, hour)
        counters[GAPS] += gaps
        counters[OUTLIERS] += outliers


@compiled
def settle_from(meter: Record, ring: Records, rules: Rules, hour: int) -> None:
    """A change to a closed hour can complete a new level that began earlier, and alters the averages of later gaps."""
    for changed in range(hour - LEVEL_HOURS, meter.closed + 1):
        settle_hour(meter, ring, rules, changed)
