"""The first stage, admit: whether a reading can be used now, or has to wait.

It waits while its length is unknown, and while its stamp is off the meter's clock. Two such stamps in a row move the
clock. One alone does not: it is used if the clock gets there by itself, and is otherwise given up.
"""

from typing import NamedTuple

import numpy as np

from metercast.stream.calendar import HOUR
from metercast.stream.ingest import clock_jumps
from metercast.stream.ingest.clock_jumps import FAR_HOURS, JUMP_HOURS, Stamp
from metercast.stream.ingest.held import NO_TIME, drop_held, furthest_held, hold, hold_for_interval, note_carried_on
from metercast.stream.ingest.intervals import follow_interval, learn_interval
from metercast.stream.ingest.placement import check_timing, timing_of
from metercast.stream.ingest.registers.detection import follow_refused, is_refused
from metercast.stream.ingest.registers.ranking import is_best_source
from metercast.stream.ingest.skipped_hours import follow_skipped_hours, stop_following
from metercast.stream.ingest.work import Work, discard
from metercast.stream.jit import compiled
from metercast.stream.meters.channels import latest_hour
from metercast.stream.meters.layout import MAX_HELD, MeterState
from metercast.stream.meters.rules import Rules, hour_of, start_of
from metercast.stream.meters.slots import has_readings
from metercast.stream.readings import (
    EARLIEST_START,
    ENERGY,
    IMPOSSIBLE,
    LATEST_START,
    MAX_KWH,
    NO_INTERVAL_S,
    SORTED,
    Outcome,
    Reading,
)


class Admission(NamedTuple):
    outcome: Outcome  # ACCEPTED if the reading is to be applied now
    releases_until: int  # The held readings that start by this time are to be applied first.
    goes_back_to: int  # Before that, the meter's clock is to be put back to this time, unless it is NO_TIME.


@compiled
def admit(meter: MeterState, reading: Reading, work: Work, rules: Rules) -> Admission:
    """Decide whether a reading is applied now, is held, or is refused, and what becomes of those already held."""
    if not EARLIEST_START <= reading.start < LATEST_START or abs(reading.value) > MAX_KWH:
        return _alone(Outcome.OUT_OF_RANGE)
    if reading.witness == IMPOSSIBLE:
        return _alone(Outcome.FUTURE)
    follow_refused(meter, reading)
    if is_refused(meter, reading):
        return _alone(Outcome.LIKELY_REGISTER)
    if reading.kind == ENERGY and reading.interval_s == NO_INTERVAL_S:
        follow_interval(meter, reading.start)
        if meter.interval.learnt_s == NO_INTERVAL_S:
            return _wait_for_interval(meter, reading, rules)

    timing = timing_of(meter, reading, rules)
    outcome = check_timing(reading, timing)
    if outcome != Outcome.ACCEPTED:
        return _alone(outcome)
    stamp = clock_jumps.judge_stamp(meter, reading, timing.hour)
    if stamp == Stamp.ON_THE_CLOCK:
        return _admit_on_the_clock(meter, reading, work, rules, timing.hour)
    if stamp == Stamp.JUMP and not is_best_source(meter, reading, work.pool, rules, timing.hour):
        return _alone(Outcome.ACCEPTED)  # It will be passed over, and so moves no clock.
    return _admit_off_the_clock(meter, reading, work, rules, stamp)


@compiled
def _alone(outcome: Outcome) -> Admission:
    return Admission(outcome, NO_TIME, goes_back_to=NO_TIME)


@compiled
def _wait_for_interval(meter: MeterState, reading: Reading, rules: Rules) -> Admission:
    """Hold the reading, and release all that are held once their stamps show the interval."""
    was_full = meter.held.count == MAX_HELD
    hold_for_interval(meter, reading)
    if not learn_interval(meter):
        return _alone(Outcome.UNKNOWN_INTERVAL if was_full else Outcome.HELD)
    _note_clock_moves(meter, reading, hour_of(rules, meter.held.readings[0].start))
    return Admission(Outcome.HELD, LATEST_START, goes_back_to=NO_TIME)


@compiled
def _admit_on_the_clock(meter: MeterState, reading: Reading, work: Work, rules: Rules, hour: int) -> Admission:
    step_hours = hour - latest_hour(meter)
    if step_hours < 0:
        return _alone(Outcome.ACCEPTED)
    if step_hours > 0:
        clock_jumps.note_step(meter, step_hours)
        _note_clock_moves(meter, reading, hour)
    else:
        clock_jumps.note_witness(meter, reading)
    if not meter.held.count or (step_hours == 0 and _awaits_interval(meter)):
        return _alone(Outcome.ACCEPTED)

    _give_way_to(meter, reading, work)
    note_carried_on(meter)  # That outvotes what is held.
    if step_hours > 0:
        _give_up_from(meter, work, start_of(rules, hour + FAR_HOURS))
    return Admission(Outcome.ACCEPTED, reading.start, goes_back_to=NO_TIME)


@compiled
def _admit_off_the_clock(meter: MeterState, reading: Reading, work: Work, rules: Rules, stamp: Stamp) -> Admission:
    """Hold a reading, unless it confirms the time of the one before."""
    held_start = meter.held.latest_start if meter.held.count else NO_TIME
    hour = hour_of(rules, reading.start)
    held_hour = hour_of(rules, held_start)
    _give_way_to(meter, reading, work)
    is_confirmed = clock_jumps.confirms(meter, rules, reading.start, held_start)
    if held_start != NO_TIME and held_start != reading.start:
        clock_jumps.note_step(meter, hour - held_hour)
    if is_confirmed:
        return _move_clock(meter, reading, rules, held_start, stamp)

    if meter.held.count == MAX_HELD:
        furthest = furthest_held(meter, reading.start)
        if stamp == Stamp.JUMP and abs(meter.held.readings[furthest].start - reading.start) < JUMP_HOURS * HOUR:
            _note_clock_moves(meter, reading, hour)  # So many near each other are no strays, but readings out of order.
            return Admission(Outcome.ACCEPTED, reading.start, goes_back_to=NO_TIME)
        _give_up(meter, work, furthest)
    hold(meter, reading)
    return _alone(Outcome.HELD)


@compiled
def _move_clock(meter: MeterState, reading: Reading, rules: Rules, held_start: int, stamp: Stamp) -> Admission:
    """Release a held reading together with the one that has confirmed it, in time order if there is room."""
    first_start = min(held_start, reading.start)
    _note_clock_moves(meter, reading, hour_of(rules, first_start))
    outcome = Outcome.ACCEPTED
    if reading.start < held_start and meter.held.count < MAX_HELD:
        hold(meter, reading)
        outcome = Outcome.HELD
    note_carried_on(meter)
    return Admission(outcome, max(held_start, reading.start), first_start if stamp == Stamp.RETURN else NO_TIME)


@compiled
def _note_clock_moves(meter: MeterState, reading: Reading, hour: int) -> None:
    """Note that the meter's clock moves on to this hour. Outside a file, a jump may yet prove wrong."""
    is_jump = not has_readings(meter) or hour > latest_hour(meter) + 1
    if reading.witness == SORTED or hour < latest_hour(meter):
        stop_following(meter, for_good=True)
    elif is_jump:
        follow_skipped_hours(meter, hour)
    else:
        stop_following(meter, for_good=False)
    clock_jumps.note_witness(meter, reading)


@compiled
def _awaits_interval(meter: MeterState) -> bool:
    first = meter.held.readings[0]
    return first.kind == ENERGY and first.interval_s == meter.interval.learnt_s == NO_INTERVAL_S


@compiled
def _give_way_to(meter: MeterState, reading: Reading, work: Work) -> None:
    """Drop a held reading that this one replaces. Unless the two agree, it was a stray."""
    for place in range(meter.held.count):
        held = meter.held.readings[place]
        if held.start == reading.start and held.kind == reading.kind and held.channel == reading.channel:
            if held.value == reading.value or np.isnan(held.value):
                drop_held(meter, place)
            else:
                _give_up(meter, work, place)
            return


@compiled
def _give_up_from(meter: MeterState, work: Work, start: int) -> None:
    while meter.held.count and meter.held.readings[meter.held.count - 1].start >= start:
        _give_up(meter, work, meter.held.count - 1)


@compiled
def _give_up(meter: MeterState, work: Work, place: int) -> None:
    discard(work, meter.held.readings[place], Outcome.STRAY_STAMP)
    drop_held(meter, place)
