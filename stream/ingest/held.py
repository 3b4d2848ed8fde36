"""The few readings that a meter keeps waiting: for its interval to be known, or for a jump in time to be confirmed."""

import numpy as np

from metercast.stream.jit import compiled
from metercast.stream.meters.layout import MAX_HELD, MeterState
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Reading


def held_count(store: MeterStore) -> int:
    """Count the readings that are still waiting."""
    return int(store.meters["held"]["count"].sum())


@compiled
def hold_in_order(meter: MeterState, reading: Reading) -> None:
    """Keep a reading, in time order. It replaces one with its stamp, or the oldest if there is no room."""
    held = meter.held
    place = 0
    while place < held.count and held.readings[place].start < reading.start:
        place += 1

    if place < held.count and held.readings[place].start == reading.start:
        is_other_channel = held.readings[place].channel != reading.channel
        _put(meter, place, reading)
        if is_other_channel:  # One channel alone would pass for the net energy.
            held.readings[place].value = np.nan
        return

    if held.count == MAX_HELD:
        for index in range(MAX_HELD - 1):
            held.readings[index] = held.readings[index + 1]
        held.count -= 1
        place = max(place - 1, 0)
    for index in range(held.count, place, -1):
        held.readings[index] = held.readings[index - 1]
    held.count += 1
    _put(meter, place, reading)


@compiled
def hold_jump(meter: MeterState, reading: Reading) -> None:
    """Keep a reading until another confirms its time. Other channels with the same stamp wait beside it."""
    held = meter.held
    place = 0
    while place < min(held.count, MAX_HELD - 1) and _is_other_series(held.readings[place], reading):
        place += 1
    held.count = max(held.count, place + 1) if held.readings[0].start == reading.start else 1
    _put(meter, place, reading)


@compiled
def _is_other_series(earlier: Reading, reading: Reading) -> bool:
    """True if two readings have one stamp, but differ in kind or channel."""
    return earlier.start == reading.start and (earlier.kind != reading.kind or earlier.channel != reading.channel)


@compiled
def clear_held(meter: MeterState) -> None:
    meter.held.count = 0


@compiled
def _put(meter: MeterState, place: int, reading: Reading) -> None:
    meter.held.readings[place] = reading
    meter.held.readings[place].meter = 0  # It was an index into a batch, and stored state must not depend on batches.
