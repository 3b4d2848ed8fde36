"""Learning the length of a meter's readings from their stamps, for a feed that does not state it."""

from metercast.stream.calendar import HOUR, MINUTE
from metercast.stream.jit import compiled
from metercast.stream.meters.layout import MAX_HELD, Interval, MeterState
from metercast.stream.readings import NO_INTERVAL_S

# A learnt interval gives way to a step that comes this many times in a row. Lost readings also make a step longer.
COARSER_STEPS = 12
FINER_STEPS = 3
JITTER = 0.1  # how far a stamp may lie from its place, as a share of the interval
LONG_INTERVALS_S = (600, 900, 1800, HOUR)  # The jitter of these may be whole minutes.


@compiled
def snap(seconds: int, interval_s: int) -> int:
    """Move a time to the nearest multiple of the interval, if jitter explains the distance."""
    nearest = (seconds + interval_s // 2) // interval_s * interval_s
    return nearest if abs(seconds - nearest) <= JITTER * interval_s else seconds


@compiled
def as_interval(step_s: int) -> int:
    """Return the interval that a step between two stamps stands for, or NO_INTERVAL_S if it does not divide an hour."""
    if step_s >= (1 - JITTER) * MINUTE:
        step_s = (step_s + MINUTE // 2) // MINUTE * MINUTE
    if step_s > 0 and HOUR % step_s == 0:
        return step_s
    for interval_s in LONG_INTERVALS_S:
        if abs(step_s - interval_s) <= JITTER * interval_s:
            return interval_s
    return NO_INTERVAL_S


@compiled
def learn_interval(meter: MeterState) -> bool:
    """Take the interval from the held stamps once they are evenly spaced, and return True if it is known.

    A guess would misstate the load: taking 15-minute readings for hours would publish a quarter of it.
    """
    held = meter.held.readings
    if meter.held.count == MAX_HELD:
        step_s = as_interval(held[1].start - held[0].start)
        if step_s == as_interval(held[2].start - held[1].start):
            meter.interval.learnt_s = step_s
    return meter.interval.learnt_s != NO_INTERVAL_S


@compiled
def follow_interval(meter: MeterState, start: int) -> None:
    """Notice a meter that has been set to another interval."""
    _follow(meter.interval, start)


@compiled
def interval_after(interval: Interval, start: int) -> int:
    """Return what a meter has learnt by this stamp, or NO_INTERVAL_S, for stamps that come in time order.

    A file's reader needs that before the engine does, where a stamp ends its interval or a value is a mean power.
    """
    _follow(interval, start)
    if interval.learnt_s == NO_INTERVAL_S and interval.step_count >= MAX_HELD - 1:
        interval.learnt_s = interval.step_s
    return interval.learnt_s


@compiled
def _follow(interval: Interval, start: int) -> None:
    if start == interval.last_start:
        return
    step_s = as_interval(start - interval.last_start)
    interval.step_count = min(interval.step_count + 1, COARSER_STEPS) if step_s == interval.step_s else 1
    interval.step_s = step_s
    interval.last_start = start
    steps_needed = FINER_STEPS if step_s < interval.learnt_s else COARSER_STEPS
    if step_s != NO_INTERVAL_S and interval.step_count >= steps_needed:
        interval.learnt_s = step_s
