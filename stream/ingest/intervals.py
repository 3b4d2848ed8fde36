"""Whether a reading can be placed in time: its length must be known, and its stamp must lie on the grid."""

import numpy as np

from metercast.stream.arrays import Record
from metercast.stream.calendar import HOUR
from metercast.stream.jit import compiled
from metercast.stream.meters.layout import MAX_HELD

COARSER_STEPS = 12  # a learnt interval gives way to a longer step that repeats this often, as losses seldom do
FINER_STEPS = 3
JITTER = 0.1  # of an interval: how far a stamp may lie from its place


@compiled
def snap(seconds: int, interval_s: int) -> int:
    """The nearest multiple of the interval, or -1 if that is further off than jitter explains."""
    nearest = (seconds + interval_s // 2) // interval_s * interval_s
    return nearest if abs(seconds - nearest) <= JITTER * interval_s else -1


@compiled
def as_interval(step_s: int) -> int:
    """The interval that a step between two stamps stands for, or 0."""
    if step_s >= 54:
        step_s = (step_s + 30) // 60 * 60
    return step_s if step_s > 0 and HOUR % step_s == 0 else 0


@compiled
def hold(meter: Record, reading: Record) -> None:
    """Keep a reading for later, in time order. It replaces one with its stamp, or the oldest if there is no room."""
    held = meter.held
    count = int(meter.held_count)
    place = 0
    while place < count and held[place].start < reading.start:
        place += 1
    if place == count or held[place].start != reading.start:
        if count == MAX_HELD:
            for index in range(MAX_HELD - 1):
                held[index] = held[index + 1]
            count = count - 1
            place = max(place - 1, 0)
        for index in range(count, place, -1):
            held[index] = held[index - 1]
        meter.held_count = count + 1
        is_half = False
    else:  # one channel alone would pass for the net energy
        is_half = held[place].channel != reading.channel
    held[place] = reading
    held[place].value = np.nan if is_half else reading.value
    held[place].meter = 0  # an index into a batch that will be gone


@compiled
def learn_interval(meter: Record) -> bool:
    """Take the interval from the held stamps once they are evenly spaced. A guess would misstate the load."""
    if meter.held_count == MAX_HELD:
        step_s = as_interval(meter.held[1].start - meter.held[0].start)
        if step_s == as_interval(meter.held[2].start - meter.held[1].start):
            meter.learnt_interval_s = step_s
    return bool(meter.learnt_interval_s)


@compiled
def follow_interval(meter: Record, start: int) -> None:
    """Notice a meter that was set to another interval."""
    step_s = as_interval(start - meter.last_start)
    if start != meter.last_start:
        meter.step_count = min(meter.step_count + 1, COARSER_STEPS) if step_s == meter.step_s else 1
        meter.step_s = step_s
        meter.last_start = start
    if step_s and meter.step_count >= (FINER_STEPS if step_s < meter.learnt_interval_s else COARSER_STEPS):
        meter.learnt_interval_s = step_s
