"""Each meter's recent readings, kept as received, so that order of arrival does not change its history.

An hour is cut into equal slots, fine enough for every reading that the meter has sent. Slots are numbered since 1970
and live in a ring that ends with the meter's newest hour.
"""

import math

import numpy as np

from metercast.stream.arrays import Record, Records
from metercast.stream.calendar import HOUR
from metercast.stream.jit import compiled
from metercast.stream.meters.layout import ESTIMATE, FAULTY, PAGE_SLOTS, RECEIVED, SENTINEL, Rules

AVERAGE_READINGS = 10  # a replacement is the mean of this many good readings
FILL_HOURS = 3  # further into a gap, hours stay masked
LEVEL_HOURS = 3  # a new level is recognised within this many hours


@compiled
def ring_slots(slots_per_hour: int, rules: Rules) -> int:
    """Enough for the oldest correction, the hours it can change, and the readings that their averages need."""
    average_hours = -(-AVERAGE_READINGS // max(slots_per_hour, 1))
    return (rules.correction_hours + 1 + LEVEL_HOURS + FILL_HOURS + average_hours) * slots_per_hour


@compiled
def ring_pages(slots_per_hour: int, rules: Rules) -> int:
    return -(-ring_slots(slots_per_hour, rules) // PAGE_SLOTS)


@compiled
def ring_of(meter: Record, slots: Records, rules: Rules) -> Records:
    first = meter.first_page * PAGE_SLOTS
    return slots[first : first + ring_slots(meter.slots_per_hour, rules)]


@compiled
def flags_at(meter: Record, ring: Records, slot: int) -> int:
    """A slot outside the ring counts as not received."""
    end = (meter.newest + 1) * meter.slots_per_hour
    return int(ring[slot % len(ring)].flags) if end - len(ring) <= slot < end else 0


@compiled
def slots_needed(meter: Record, interval_s: int) -> int:
    """Slots per hour that fit this interval as well as the meter's earlier ones."""
    have = max(meter.slots_per_hour, 1)
    want = HOUR // interval_s
    return int(have * want // math.gcd(have, want))


@compiled
def move_ring(meter: Record, slots: Records, rules: Rules, first_page: int, slots_per_hour: int) -> int:
    """Give the meter a finer ring, sharing out what the old one held. Returns the pages taken from `first_page` on."""
    old_per_hour = meter.slots_per_hour
    old_first = meter.first_page * PAGE_SLOTS
    meter.slots_per_hour = slots_per_hour
    pages = ring_pages(slots_per_hour, rules)
    if not old_per_hour and meter.page_count >= pages:  # left by an expired meter
        return 0
    meter.first_page = first_page
    meter.page_count = pages
    if old_per_hour:
        ring = ring_of(meter, slots, rules)
        parts = slots_per_hour // old_per_hour
        end = (meter.newest + 1) * slots_per_hour
        for slot in range(end - len(ring), end):
            old = slots[old_first + slot // parts % ring_slots(old_per_hour, rules)]
            ring[slot % len(ring)].kwh = old.kwh / parts
            ring[slot % len(ring)].flags = old.flags
        for old in slots[old_first : old_first + ring_slots(old_per_hour, rules)]:  # nothing may outlive its meter
            old.kwh = 0
            old.flags = 0
    return pages


@compiled
def open_hour(meter: Record, ring: Records, hour: int) -> None:
    """Turn the ring until it ends with `hour`. Going back empties it."""
    first = (meter.newest + 1) * meter.slots_per_hour
    count = (hour - meter.newest) * meter.slots_per_hour
    for slot in range(first, first + (count if 0 < count < len(ring) else len(ring))):
        ring[slot % len(ring)].flags = 0
    meter.newest = hour


@compiled
def place(meter: Record, ring: Records, rules: Rules, reading: Record, offset_s: int, interval_s: int) -> bool:
    """Store a reading that starts `offset_s` after hour 0, and say whether that changed anything."""
    slot_s = HOUR // meter.slots_per_hour
    parts = interval_s // slot_s
    kwh = np.float32(reading.value * meter.multiplier / parts)
    flags = RECEIVED | ESTIMATE * reading.estimated | SENTINEL * is_sentinel(reading.value, interval_s, rules)
    changed = False
    for slot in range(offset_s // slot_s, offset_s // slot_s + parts):
        stored = ring[slot % len(ring)]
        if stored.flags & RECEIVED:
            repeated = stored.kwh == kwh and stored.flags & ~FAULTY == flags
            if repeated or np.isnan(kwh) or _trust(flags, kwh) < _trust(stored.flags, stored.kwh):
                continue
        stored.kwh = kwh
        stored.flags = flags
        changed = True
    return changed


@compiled
def overwrite(meter: Record, ring: Records, offset_s: int, length_s: int, kwh: float, flags: int) -> bool:
    """Store what was worked out from the meter's log, whatever was there, and say whether that changed anything."""
    slot_s = HOUR // meter.slots_per_hour
    share = np.float32(kwh * meter.multiplier * slot_s / length_s)
    changed = False
    for slot in range(offset_s // slot_s, (offset_s + length_s) // slot_s):
        stored = ring[slot % len(ring)]
        is_same = stored.kwh == share or (np.isnan(stored.kwh) and np.isnan(share))
        if stored.flags & ~FAULTY != flags or (flags and not is_same):
            stored.kwh = share
            stored.flags = flags
            changed = True
    return changed


@compiled
def is_sentinel(kwh: float, interval_s: int, rules: Rules) -> bool:
    """An error code may have been sent in any unit of energy or power, and converted on the way."""
    for sentinel in rules.sentinels:
        for kwh_per_unit in (1.0, 1e-3, 1e3):
            energy = sentinel * kwh_per_unit
            if min(abs(kwh - energy), abs(kwh * HOUR / interval_s - energy)) <= 1e-7 * abs(energy):
                return True
    return False


@compiled
def _trust(flags: int, kwh: np.float32) -> int:
    """An actual outranks an estimate, which outranks an error code or a null."""
    return 0 if np.isnan(kwh) or flags & SENTINEL else 1 if flags & ESTIMATE else 2


@compiled
def is_complete(meter: Record, ring: Records, hour: int) -> bool:
    first = hour * meter.slots_per_hour
    # Backwards, since the last slot is the one usually missing.
    for slot in range(first + meter.slots_per_hour - 1, first - 1, -1):
        if not ring[slot % len(ring)].flags & RECEIVED:
            return False
    return True
