"""Jumps in a meter's time: confirming one, telling a wrong clock from an outage, and publishing no hour twice."""

import numpy as np

from metercast.stream.arrays import Record
from metercast.stream.calendar import HOUR
from metercast.stream.jit import compiled
from metercast.stream.meters.history import actual_at
from metercast.stream.meters.layout import HISTORY_HOURS, MAX_HELD, Rules
from metercast.stream.readings import EXPORT, IMPORT, NET

JUMP_HOURS = 12  # a clock that confuses a.m. and p.m. jumps this far
TRIAL_HOURS = 48  # for this long after a jump or a start, the meter may still go back
SLACK_HOURS = 3  # for silence around a wrong clock, and for readings out of order
HOURS_PER_PROOF = 8  # going back gives up this many hours for each that the earlier time has run on


@compiled
def latest_hour(meter: Record) -> int:
    """One channel may be ahead of the hours that both have reached."""
    return int(max(meter.newest, meter.heard[NET], meter.heard[IMPORT], meter.heard[EXPORT]))


@compiled
def hold_jump(meter: Record, reading: Record) -> None:
    """Keep a reading until another confirms its time. Other channels with the same stamp wait beside it."""
    held = meter.held
    place = 0
    while place < min(meter.held_count, MAX_HELD - 1) and held[place].start == reading.start:
        if (held[place].kind, held[place].channel) == (reading.kind, reading.channel):
            break
        place += 1
    meter.held_count = max(meter.held_count, place + 1) if held[0].start == reading.start else 1
    held[place] = reading
    held[place].meter = 0  # an index into a batch that will be gone


@compiled
def confirms_jump(meter: Record, start: int) -> bool:
    """A second stamp near the held one. A meter that reports only now and then may take days to send it."""
    after = start - meter.held[0].start
    return bool(meter.held_count and after and -JUMP_HOURS * HOUR < after < HISTORY_HOURS * HOUR)


@compiled
def hours_to_return(meter: Record, rules: Rules, reading: Record, hour: int) -> int:
    """For a reading in the time that a jump skipped: how long that time must run on to prove the jump wrong, or -1.

    Time passes while a clock is wrong, so the meter comes back that much later than it left. A backlog has no hole.
    """
    ahead = max(meter.newest, meter.heard[reading.channel])
    span = ahead - meter.jumped_to
    if span >= TRIAL_HOURS:
        return -1
    lasted = 0
    for later in range(meter.jumped_to, ahead + 1):
        lasted += not np.isnan(actual_at(meter, later))
    lasted = max(lasted, span - 2)
    if hour < ahead - rules.correction_hours:
        start = meter.held[0].start if confirms_jump(meter, reading.start) else reading.start
        hole = (start - rules.phase_s) // 900 / 4 - meter.jumped_from  # in hours, to the quarter
        fits = lasted < hole <= span + 1 + SLACK_HOURS if meter.jumped_from else lasted < SLACK_HOURS
        if fits or not lasted or ahead - hour >= HISTORY_HOURS:
            return lasted // HOURS_PER_PROOF
    if lasted and hour < meter.jumped_to - SLACK_HOURS and meter.jumped_to - meter.jumped_from < HISTORY_HOURS:
        meter.jumped_from = meter.jumped_to  # a backlog, whose other readings must not pass for a return
    return -1


@compiled
def mute_since_jump(meter: Record) -> None:
    """Before going back, note the hours already forecast from, so that none is published twice."""
    spans = meter.muted
    first = meter.jumped_to
    last = meter.origin
    if spans[-1, 1] > meter.jumped_from:  # all can still come round, so the two furthest become one
        spans[0, 0] = min(spans[0, 0], spans[1, 0])
        for index in range(1, len(spans) - 1):
            spans[index, 0], spans[index, 1] = spans[index + 1, 0], spans[index + 1, 1]
    place = len(spans) - 1
    while place and spans[place - 1, 1] < last:
        spans[place, 0], spans[place, 1] = spans[place - 1, 0], spans[place - 1, 1]
        place -= 1
    spans[place, 0] = first
    spans[place, 1] = last


@compiled
def is_muted(meter: Record, hour: int) -> bool:
    muted = False
    for span in meter.muted:
        muted |= span[0] <= hour <= span[1]
    return muted
