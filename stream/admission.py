"""Whether a reading can be placed in time: its length must be known, and a long jump must be confirmed."""

from stream.arrays import Record, compiled
from stream.calendar import HOUR
from stream.layout import HISTORY_HOURS, MAX_HELD, Rules

JUMP_HOURS = 12  # a clock that confuses a.m. and p.m. jumps this far
SETTLED_READINGS = 8  # a history of fewer may itself have begun with a wild stamp
RELEARN_STEPS = 12  # a learnt interval gives way to a step that repeats this often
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
    held, count = meter.held, int(meter.held_count)
    leaving = 0 if count == MAX_HELD else count
    for index in range(count):
        if held[index].start == reading.start:
            leaving = index
    count -= leaving < count
    for index in range(leaving, count):
        held[index] = held[index + 1]
    index = count
    while index and held[index - 1].start > reading.start:
        held[index] = held[index - 1]
        index -= 1
    held[index] = reading
    held[index].meter = 0  # an index into a batch that will be gone
    meter.held_count = count + 1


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
        meter.step_count = min(meter.step_count + 1, RELEARN_STEPS) if step_s == meter.step_s else 1
        meter.step_s, meter.last_start = step_s, start
    if step_s and meter.step_count == RELEARN_STEPS:
        meter.learnt_interval_s = step_s


@compiled
def is_jump(meter: Record, rules: Rules, start: int) -> bool:
    ahead = (start - rules.phase_s) // HOUR - meter.newest
    return bool(meter.seen and (ahead >= JUMP_HOURS or (ahead < -HISTORY_HOURS and meter.seen < SETTLED_READINGS)))


@compiled
def confirms_jump(meter: Record, start: int) -> bool:
    """A second stamp near the held one. A meter that reports only now and then may take days to send it."""
    return bool(meter.held_count and 0 < abs(start - meter.held[0].start) < HISTORY_HOURS * HOUR)
