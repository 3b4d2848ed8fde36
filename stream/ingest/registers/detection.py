"""Noticing a register that is sent as interval energy. Its forecasts would be thousands of times too large."""

import numpy as np

from metercast.stream.arrays import Record, Records
from metercast.stream.calendar import DAY
from metercast.stream.jit import compiled
from metercast.stream.meters.history import set_hour
from metercast.stream.meters.layout import HISTORY_HOURS
from metercast.stream.readings import ENERGY, EXPORT

REGISTER_RISES = 24  # new highs over a day or more, with hardly a fall between them
FALL_COST = 4  # of those
# A new meter is known sooner, if it creeps up as no load does.
CREEP_HOURS = 6
CREEP_SHARE = 0.03
REFUSED = 255  # in place of the count of highs


@compiled
def is_still_refused(meter: Record, reading: Record) -> bool:
    """Until the feed is put right, or its values fall a few times in a row, which shows that it was a load."""
    if meter.records <= REFUSED - FALL_COST or reading.kind != ENERGY:
        return False
    if reading.channel == EXPORT:  # alone, it would pass for the net energy
        return True
    if np.float32(reading.value) >= meter.record_kwh:
        meter.record_kwh = reading.value
        meter.records = REFUSED
    elif reading.value != 0 and not np.isnan(reading.value):
        meter.records -= FALL_COST if reading.value < meter.record_kwh / 2 else 1
    if meter.records <= REFUSED - FALL_COST:
        meter.records = meter.rising_from = 0
    return bool(meter.records)


@compiled
def only_rises(meter: Record, ring: Records, kwh: float, hour: int) -> bool:
    """Takes note of a meter's newest reading. Once it is taken for a register, the hours it has spoilt are masked."""
    value = np.float32(kwh)
    if meter.rising_from and value > meter.record_kwh:
        meter.record_kwh = value
        meter.records = min(meter.records + 1, 2 * REGISTER_RISES)
    elif not meter.rising_from or value < meter.record_kwh:
        meter.records = max(meter.records - FALL_COST, 0)
        if not meter.records:
            meter.record_kwh = value
            meter.rising_from_kwh = value
            meter.rising_from = hour

    hours = hour - meter.rising_from
    is_new = not meter.jumped_from and meter.rising_from == meter.jumped_to
    creeps = min(hours, meter.records) >= CREEP_HOURS and meter.record_kwh < (1 + CREEP_SHARE) * meter.rising_from_kwh
    if not ((is_new and creeps) or (hours >= DAY and meter.records >= REGISTER_RISES and value > 0)):
        return False
    meter.records, meter.heard[:] = REFUSED, 0  # so that it may be sent again as a register
    for spoilt in range(max(meter.rising_from, meter.closed + 1 - HISTORY_HOURS), meter.closed + 1):
        set_hour(meter, spoilt, np.nan, False)
    for slot in ring:
        slot.flags = 0
    return True
