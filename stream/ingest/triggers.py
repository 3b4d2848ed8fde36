"""The hour that a forecast is made from when a message ends, if there is a new one."""

import numpy as np

from metercast.stream.arrays import Record, Records
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.ingest.clock_jumps import is_muted
from metercast.stream.ingest.hour_closing import WINDOWS, Work
from metercast.stream.jit import compiled
from metercast.stream.meters.history import kwh_at
from metercast.stream.meters.layout import HISTORY_HOURS, NEVER_SWEPT, WEATHER_HOURS, Rules
from metercast.stream.meters.slots import is_complete, ring_of
from metercast.stream.readings import EXPORT, IMPORT
from metercast.stream.windows import QUARTER_LAGS, Windows, write_window


@compiled
def trigger(meter: Record, work: Work, rules: Rules, out: Windows) -> None:
    origin = int(meter.closed)
    if origin <= meter.origin or _awaits_other_channel(meter):
        return
    ring = ring_of(meter, work.slots, rules)
    if np.isnan(kwh_at(meter, origin)) and is_complete(meter, ring, origin):  # the message ends in nulls or faults
        while origin > max(meter.origin + 1, meter.closed - HISTORY_HOURS) and np.isnan(kwh_at(meter, origin)):
            origin -= 1
    if np.isnan(kwh_at(meter, origin)):
        return
    muted = is_muted(meter, origin)
    if origin >= rules.first_origin and not muted:
        write_window_from(meter, ring, rules, origin, out, work.counters[WINDOWS])
        work.counters[WINDOWS] += 1
    meter.origin = origin
    meter.reach = NEVER_SWEPT if muted else rules.horizon
    if meter.jumped_from < origin < meter.jumped_to:  # a register's jump closes hours before it, which are now spent
        meter.jumped_to = origin


@compiled
def _awaits_other_channel(meter: Record) -> bool:
    """A new meter's first delivery may bring a day of one channel before any of the other."""
    is_alone = (meter.heard[IMPORT] == 0) != (meter.heard[EXPORT] == 0)
    return bool(is_alone and not meter.jumped_from and meter.closed - meter.jumped_to <= DAY)


@compiled
def write_window_from(meter: Record, ring: Records, rules: Rules, origin: int, out: Windows, index: int) -> None:
    """The origin may lie before the newest closed hour. What later hours have overwritten in the rings is unknown."""
    closed = meter.closed
    meter.closed = origin
    write_window(meter, ring, rules, out, index)
    meter.closed = closed
    if origin < closed:
        out.load[index, WEEK : WEEK + closed - origin] = np.nan
        out.weather[index, :, : meter.newest - origin + DAY - WEATHER_HOURS] = np.nan
        for row, lag in enumerate(QUARTER_LAGS):
            if (meter.newest - origin + lag) * meter.slots_per_hour >= len(ring):
                out.quarters[index, row] = np.nan
