"""Jumps in a meter's time: confirming one, telling a wrong clock from an outage, and publishing no hour twice."""

from enum import Enum

import numpy as np

from metercast.stream.arrays import Ints
from metercast.stream.calendar import HOUR
from metercast.stream.jit import compiled
from metercast.stream.meters.history import actual_at
from metercast.stream.meters.layout import HISTORY_HOURS, MUTED_SPANS, NEVER, MeterState
from metercast.stream.meters.rules import Rules, hour_of
from metercast.stream.readings import Reading

JUMP_HOURS = 12  # A clock that confuses a.m. and p.m. jumps this far.
TRIAL_HOURS = 48  # For this long after a jump or a start, the meter may still go back.
SLACK_HOURS = 3  # for silence around a wrong clock, and for readings out of order
HOURS_PER_PROOF = 8  # Giving up this many hours takes one hour of readings from the earlier time.
FIRST, LAST = range(2)  # hour of a muted span


class Evidence(Enum):
    """What a reading says about the meter's latest jump."""

    NONE = 0
    WRONG_CLOCK = 1  # The jump never happened, and the meter is back at the right time.
    BACKLOG = 2  # The jump was an outage, whose readings are being delivered now.


@compiled
def note_jump(meter: MeterState, from_hour: int, to_hour: int) -> None:
    meter.jump.from_hour = from_hour
    meter.jump.to_hour = to_hour


@compiled
def end_jump_at(meter: MeterState, hour: int) -> None:
    meter.jump.to_hour = hour


@compiled
def believe_jump(meter: MeterState) -> None:
    """Settle that the jump was real, so that no other reading of a backlog passes for a return."""
    meter.jump.from_hour = meter.jump.to_hour


@compiled
def was_skipped(meter: MeterState, hour: int) -> bool:
    """True if the meter jumped over this hour, and may still go back to it."""
    return meter.jump.from_hour < hour < meter.jump.to_hour


@compiled
def has_never_jumped(meter: MeterState) -> bool:
    """True if the meter has kept to one clock. `jump.to_hour` is then the hour of its first reading."""
    return meter.jump.from_hour == NEVER


@compiled
def confirms_held(meter: MeterState, start: int) -> bool:
    """True for a second stamp near the held one. A meter that reports only now and then may take days to send it."""
    after_s = start - meter.held.readings[0].start
    return meter.held.count > 0 and after_s != 0 and -JUMP_HOURS * HOUR < after_s < HISTORY_HOURS * HOUR


@compiled
def evidence_of(meter: MeterState, reading: Reading, rules: Rules) -> Evidence:
    """Judge the latest jump by a reading from the time that it skipped. Any other reading says nothing."""
    jump = meter.jump
    hour = hour_of(rules, reading.start)
    if not was_skipped(meter, hour):
        return Evidence.NONE
    newest_hour = _newest_hour(meter, reading)
    if newest_hour - jump.to_hour >= TRIAL_HOURS:
        return Evidence.NONE
    hours_read = _hours_read_since_jump(meter, newest_hour)
    if hour < newest_hour - rules.correction_hours:
        is_before_history = newest_hour - hour >= HISTORY_HOURS
        if not hours_read or is_before_history or _resumes_as_much_later(meter, reading, rules, hours_read):
            return Evidence.WRONG_CLOCK
    if hours_read and hour < jump.to_hour - SLACK_HOURS and jump.to_hour - jump.from_hour < HISTORY_HOURS:
        return Evidence.BACKLOG
    return Evidence.NONE


@compiled
def _resumes_as_much_later(meter: MeterState, reading: Reading, rules: Rules, hours_read: int) -> bool:
    """True if the earlier time resumes after a hole as long as the jump has lasted.

    Time passes while a clock is wrong. A meter that jumps at 10:00, and sends five hours from there, comes back at
    15:00. A backlog resumes at 10:00.
    """
    if has_never_jumped(meter):  # There is no earlier time to measure a hole from.
        return hours_read < SLACK_HOURS
    resumes_at = meter.held.readings[0].start if confirms_held(meter, reading.start) else reading.start
    quarter_s = HOUR // 4
    hole_hours = (resumes_at - rules.phase_s) // quarter_s / 4 - meter.jump.from_hour
    hours_spanned = _newest_hour(meter, reading) + 1 - meter.jump.to_hour
    return hours_read < hole_hours <= hours_spanned + SLACK_HOURS


@compiled
def hours_of_proof(meter: MeterState, reading: Reading) -> int:
    """Return for how many hours the earlier time must run on before the meter gives up what came after its jump."""
    return _hours_read_since_jump(meter, _newest_hour(meter, reading)) // HOURS_PER_PROOF


@compiled
def _newest_hour(meter: MeterState, reading: Reading) -> int:
    return int(max(meter.ring.newest_hour, meter.channels.newest_hour[reading.channel]))


@compiled
def _hours_read_since_jump(meter: MeterState, newest_hour: int) -> int:
    """Count the actual hours since the jump. The result is at least the hours that have passed, less two."""
    real_hours = 0
    for hour in range(meter.jump.to_hour, newest_hour + 1):
        real_hours += not np.isnan(actual_at(meter, hour))
    return max(real_hours, newest_hour - meter.jump.to_hour - 2)


@compiled
def mute_since_jump(meter: MeterState) -> None:
    """Before going back, note the hours that were forecast from since the jump. The right time will reach them too."""
    muted = meter.jump.muted
    if muted[-1, LAST] > meter.jump.from_hour:  # Every span is still to come, so the two furthest become one.
        muted[0, FIRST] = min(muted[0, FIRST], muted[1, FIRST])
        for index in range(1, MUTED_SPANS - 1):
            _copy_span(muted, index + 1, index)
    place = MUTED_SPANS - 1
    while place and muted[place - 1, LAST] < meter.coverage.origin:
        _copy_span(muted, place - 1, place)
        place -= 1
    muted[place, FIRST] = meter.jump.to_hour
    muted[place, LAST] = meter.coverage.origin


@compiled
def _copy_span(spans: Ints, source: int, target: int) -> None:
    spans[target, FIRST] = spans[source, FIRST]
    spans[target, LAST] = spans[source, LAST]


@compiled
def is_muted(meter: MeterState, hour: int) -> bool:
    """True if a forecast from this hour was published while the meter's clock was wrong."""
    muted = False
    for span in meter.jump.muted:
        muted |= span[FIRST] <= hour <= span[LAST]
    return muted
