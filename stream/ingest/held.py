"""The few readings that a meter keeps waiting: for its interval to be known, or for a jump in time to be confirmed."""

import numpy as np

from metercast.stream.jit import compiled
from metercast.stream.meters.layout import MAX_HELD, MeterState
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Reading

NO_TIME = 0  # It is before every reading.


def held_count(store: MeterStore) -> int:
    """Count the readings that are still waiting."""
    return int(store.meters["held"]["count"].sum())


@compiled
def hold(meter: MeterState, reading: Reading) -> None:
    """Keep a reading, in time order. There must be room."""
    held = meter.held
    place = held.count
    while place and held.readings[place - 1].start > reading.start:
        held.readings[place] = held.readings[place - 1]
        place -= 1
    held.readings[place] = reading
    held.readings[place].meter = 0  # It was an index into a batch, and stored state must not depend on batches.
    held.count += 1
    held.latest_start = reading.start


@compiled
def hold_for_interval(meter: MeterState, reading: Reading) -> None:
    """Keep a reading in place of one with its stamp or, if there is no room, of the one that is furthest from it."""
    held = meter.held
    for place in range(held.count):
        if held.readings[place].start == reading.start:
            is_other_channel = held.readings[place].channel != reading.channel
            drop_held(meter, place)
            hold(meter, reading)
            if is_other_channel:  # One channel alone would pass for the net energy.
                held.readings[place].value = np.nan
            return
    if held.count == MAX_HELD:
        drop_held(meter, furthest_held(meter, reading.start))
    hold(meter, reading)


@compiled
def furthest_held(meter: MeterState, start: int) -> int:
    last = meter.held.count - 1
    return last if meter.held.readings[last].start - start > start - meter.held.readings[0].start else 0


@compiled
def drop_held(meter: MeterState, place: int) -> None:
    held = meter.held
    for later in range(place + 1, held.count):
        held.readings[later - 1] = held.readings[later]
    held.count -= 1


@compiled
def note_carried_on(meter: MeterState) -> None:
    """Note that the meter's clock has gone on, so that the next stamp off it confirms nothing."""
    meter.held.latest_start = NO_TIME
