"""From slots to an hour's energy: gaps and faulty readings become the mean of the last good ones.

The test for a fault is far looser than a sigma rule, which replaces 5% to 11% of real household readings.
"""

import numpy as np

from metercast.stream.arrays import Record, Records
from metercast.stream.calendar import DAY
from metercast.stream.jit import compiled
from metercast.stream.meters.history import kwh_at, set_hour
from metercast.stream.meters.layout import ESTIMATE, FAULTY, HISTORY_HOURS, RECEIVED, SENTINEL, Rules
from metercast.stream.meters.slots import AVERAGE_READINGS, FILL_HOURS, LEVEL_HOURS, flags_at

SMALLEST_OUTLIER_KWH = 1.0
FIRST_DAY_SLACK = 10  # on the outlier factor, until the meter has shown a day's peaks
STEADY_RATIO = 3  # the readings of a new level lie within this factor of each other


@compiled
def settle_hour(meter: Record, ring: Records, rules: Rules, hour: int) -> tuple[int, int]:
    """Write a closed hour's energy to the history. Returns how many gaps and how many outliers were replaced."""
    per_hour = meter.slots_per_hour
    known_kwh = 0.0
    filled_kwh = 0.0
    known = gaps = outliers = unfilled = 0
    estimated = False
    average = np.nan
    last_good = 0
    stale = True  # whether a good reading has passed since `average` was taken
    for slot in range(hour * per_hour, (hour + 1) * per_hour):
        flags = flags_at(meter, ring, slot)
        stored = ring[slot % len(ring)]
        present = flags & RECEIVED != 0 and not np.isnan(stored.kwh)
        if present and not _is_faulty(meter, ring, rules, slot):
            stored.flags = flags & ~FAULTY
            known = known + 1
            known_kwh = known_kwh + stored.kwh
            stale = True
            estimated |= flags & ESTIMATE != 0
            continue
        if present:
            stored.flags = flags | FAULTY
        gaps = gaps + (not present)
        outliers = outliers + present
        if stale:
            (average, last_good) = _recent_average(meter, ring, slot)
            stale = False
        if slot - last_good <= FILL_HOURS * per_hour:
            filled_kwh += average
        else:
            unfilled += 1
    if unfilled and not known:
        set_hour(meter, hour, np.nan, False)
        return 0, outliers
    if unfilled:  # the first hour after a long gap has only its own readings to go by
        filled_kwh += unfilled * known_kwh / known
    set_hour(meter, hour, known_kwh + filled_kwh, estimated or known < per_hour)
    return gaps, outliers


@compiled
def _recent_average(meter: Record, ring: Records, before: int) -> tuple[float, int]:
    """The mean of the last good readings before a slot, and the slot of the latest of them."""
    total = 0.0
    count = 0
    latest = 0
    for slot in range(before - 1, before - 1 - AVERAGE_READINGS - FILL_HOURS * meter.slots_per_hour, -1):
        kwh = ring[slot % len(ring)].kwh
        if flags_at(meter, ring, slot) & (RECEIVED | ESTIMATE | FAULTY) == RECEIVED and not np.isnan(kwh):
            total = total + kwh
            count = count + 1
            latest = max(latest, slot)
            if count == AVERAGE_READINGS:
                break
    return total / count, latest


@compiled
def _is_faulty(meter: Record, ring: Records, rules: Rules, slot: int) -> bool:
    stored = ring[slot % len(ring)]
    hour = slot // meter.slots_per_hour
    rate = abs(float(stored.kwh)) * meter.slots_per_hour
    if stored.flags & SENTINEL:
        return not _runs_near(meter, hour, float(stored.kwh) * meter.slots_per_hour)
    if abs(stored.kwh) <= SMALLEST_OUTLIER_KWH:
        return False
    largest = 0.0
    known = 0
    for earlier in range(hour - 1, hour - 1 - HISTORY_HOURS + rules.correction_hours + LEVEL_HOURS + 1, -1):
        kwh = abs(kwh_at(meter, earlier))
        if rate <= rules.outlier_factor * kwh:
            return False
        if not np.isnan(kwh):
            largest = max(largest, kwh)
            known = known + 1
    first_day_limit = FIRST_DAY_SLACK * rules.outlier_factor * max(largest, SMALLEST_OUTLIER_KWH)
    if not known or (known < DAY and rate <= first_day_limit):
        return False
    return not _is_new_level(meter, ring, slot)


@compiled
def _runs_near(meter: Record, hour: int, rate: float) -> bool:
    for earlier in range(hour - 1, hour - 1 - DAY, -1):  # noqa: SIM110 (numba has no generators here)
        if 0.8 <= kwh_at(meter, earlier) / rate <= 1.25:
            return True
    return False


@compiled
def _is_new_level(meter: Record, ring: Records, slot: int) -> bool:
    """Whether a reading is part of a steady run that has lasted two hours and three readings."""
    needed = max((LEVEL_HOURS - 1) * meter.slots_per_hour, LEVEL_HOURS)
    end = (meter.closed + 1) * meter.slots_per_hour
    level = ring[slot % len(ring)].kwh
    run = 1
    for direction in (-1, 1):
        other = slot + direction
        while run < needed and other < end and flags_at(meter, ring, other) & (RECEIVED | SENTINEL) == RECEIVED:
            if not 1 / STEADY_RATIO <= ring[other % len(ring)].kwh / level <= STEADY_RATIO:
                break
            run = run + 1
            other = other + direction
    return bool(run >= needed)
