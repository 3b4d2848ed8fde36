"""Readings too old to correct anything, which may still fill an empty hour of the meter's two weeks."""

import numpy as np

from metercast.stream.arrays import Record
from metercast.stream.calendar import HOUR
from metercast.stream.ingest.cleaning import SMALLEST_OUTLIER_KWH
from metercast.stream.jit import compiled
from metercast.stream.meters.history import actual_at, kwh_at, set_hour
from metercast.stream.meters.layout import HISTORY_HOURS, Rules
from metercast.stream.meters.slots import is_sentinel

_ALL_MINUTES = (1 << 60) - 1
_ESTIMATED = 1 << 60


@compiled
def can_backfill(meter: Record, rules: Rules, reading: Record, hour: int, interval_s: int) -> bool:
    if interval_s % 60 or is_sentinel(reading.value, interval_s, rules) or not has_room(meter, hour, reading.estimated):
        return False
    return is_believable(meter, rules, reading.value * meter.multiplier, interval_s)


@compiled
def has_room(meter: Record, hour: int, estimated: bool) -> bool:
    """Whether the hour is in the history and holds nothing as good."""
    known = kwh_at(meter, hour) if estimated else actual_at(meter, hour)
    return bool(0 <= meter.closed - hour < HISTORY_HOURS and np.isnan(known))


@compiled
def is_believable(meter: Record, rules: Rules, kwh: float, interval_s: int) -> bool:
    """A null is not."""
    largest = 0.0
    for known in meter.hours:
        largest = abs(known) if abs(known) > largest else largest
    return abs(kwh) <= SMALLEST_OUTLIER_KWH or abs(kwh) * HOUR / interval_s <= rules.outlier_factor * largest


@compiled
def backfill(meter: Record, reading: Record, offset_s: int, interval_s: int) -> bool:
    """One hour is gathered at a time. Returns whether an incomplete one had to be given up for it."""
    hour = offset_s // HOUR
    minutes = ((1 << interval_s // 60) - 1) << offset_s % HOUR // 60
    gave_up = meter.filling_hour != hour and meter.filling_minutes != 0
    if meter.filling_hour != hour:
        meter.filling_hour = hour
        meter.filling_kwh = 0
        meter.filling_minutes = 0
    if not meter.filling_minutes & minutes:
        meter.filling_kwh += reading.value * meter.multiplier
        meter.filling_minutes |= minutes | _ESTIMATED * reading.estimated
    if meter.filling_minutes & _ALL_MINUTES == _ALL_MINUTES:
        set_hour(meter, hour, meter.filling_kwh, meter.filling_minutes & _ESTIMATED != 0)
        meter.filling_hour = 0
        meter.filling_kwh = 0
        meter.filling_minutes = 0
    return bool(gave_up)
