"""The first stage, admit: whether a reading can be used, and whether now.

Its length must be known, its stamp must fit the meter's clock and the grid, and the meter must have no better source.
"""

from typing import NamedTuple

import numpy as np

from metercast.stream.calendar import HOUR
from metercast.stream.ingest import clock_jumps
from metercast.stream.ingest.clock_jumps import JUMP_HOURS, Evidence
from metercast.stream.ingest.held import clear_held, hold_in_order, hold_jump
from metercast.stream.ingest.intervals import follow_interval, learn_interval, snap
from metercast.stream.ingest.registers.detection import is_still_refused, looks_like_register, refuse_as_register
from metercast.stream.ingest.registers.ranking import is_best_source, take_as_source
from metercast.stream.ingest.registers.raw_readings import drop_raw_readings_from
from metercast.stream.ingest.work import Timing, Work
from metercast.stream.jit import compiled
from metercast.stream.meters.channels import latest_hour, rewind_channels
from metercast.stream.meters.coverage import pass_over_origin
from metercast.stream.meters.history import rewind_history
from metercast.stream.meters.layout import MAX_HELD, MeterState
from metercast.stream.meters.recent_weather import turn_weather
from metercast.stream.meters.rules import Rules, hour_of
from metercast.stream.meters.slots import has_readings, ring_of, turn_ring
from metercast.stream.readings import (
    EARLIEST_START,
    ENERGY,
    EXPORT,
    LATEST_START,
    MAX_KWH,
    NO_INTERVAL_S,
    Outcome,
    Reading,
)


class Admission(NamedTuple):
    outcome: Outcome  # ACCEPTED if the reading is to be applied now
    released: int  # how many of the meter's held readings are to be applied first
    goes_back: bool  # The meter's latest jump has turned out to be a wrong clock.


@compiled
def admit(meter: MeterState, reading: Reading, work: Work, rules: Rules) -> Admission:
    if not EARLIEST_START <= reading.start < LATEST_START or abs(reading.value) > MAX_KWH:
        return _only(Outcome.OUT_OF_RANGE)
    if is_still_refused(meter, reading):
        return _only(Outcome.LIKELY_REGISTER)
    if reading.kind == ENERGY and reading.interval_s == NO_INTERVAL_S:
        follow_interval(meter, reading.start)
        if meter.interval.learnt_s == NO_INTERVAL_S:
            return _wait_for_interval(meter, reading)

    hour = hour_of(rules, reading.start)
    evidence = clock_jumps.evidence_of(meter, reading, rules)
    if evidence == Evidence.BACKLOG:
        clock_jumps.believe_jump(meter)
    if evidence == Evidence.WRONG_CLOCK:
        return _admit_return(meter, reading, work, rules)
    if has_readings(meter) and hour - latest_hour(meter) >= JUMP_HOURS:
        return _admit_jump(meter, reading, work, rules)
    if meter.held.count and hour > latest_hour(meter):  # The meter carries on as before.
        _give_up_held(meter, reading, work, rules)
    return _only(Outcome.ACCEPTED)


@compiled
def _only(outcome: Outcome) -> Admission:
    return Admission(outcome, released=0, goes_back=False)


@compiled
def _wait_for_interval(meter: MeterState, reading: Reading) -> Admission:
    """Hold the reading, and release all that are held once their stamps show the interval."""
    was_full = meter.held.count == MAX_HELD
    hold_in_order(meter, reading)
    if not learn_interval(meter):
        return _only(Outcome.UNKNOWN_INTERVAL if was_full else Outcome.HELD)
    clear_held(meter)
    return Admission(Outcome.HELD, released=MAX_HELD, goes_back=False)


@compiled
def _admit_jump(meter: MeterState, reading: Reading, work: Work, rules: Rules) -> Admission:
    """Hold a reading from far ahead, until a second one confirms its time."""
    if clock_jumps.confirms_held(meter, reading.start) and _held_hour(meter, rules) >= latest_hour(meter):
        return Admission(Outcome.ACCEPTED, released=clear_held(meter), goes_back=False)
    _give_up_held(meter, reading, work, rules)
    hold_jump(meter, reading)
    return _only(Outcome.HELD)


@compiled
def _admit_return(meter: MeterState, reading: Reading, work: Work, rules: Rules) -> Admission:
    """Go back to the time before a jump, once enough readings have come from there.

    A reading from the past is most often just late, so it is applied as such even while it is held.
    """
    if not (clock_jumps.confirms_held(meter, reading.start) and _held_hour(meter, rules) < latest_hour(meter)):
        _give_up_held(meter, reading, work, rules)
        hold_jump(meter, reading)
        return _only(Outcome.ACCEPTED)
    proof_hours = clock_jumps.hours_of_proof(meter, reading)
    if proof_hours and hour_of(rules, reading.start) - _held_hour(meter, rules) < proof_hours:
        return _only(Outcome.ACCEPTED)
    held_count = clear_held(meter)
    # After hours of proof, the held reading is too old to begin with.
    return Admission(Outcome.ACCEPTED, released=0 if proof_hours else held_count, goes_back=True)


@compiled
def _give_up_held(meter: MeterState, reading: Reading, work: Work, rules: Rules) -> None:
    """Drop what is held, since the meter's clock has gone elsewhere. Another channel of the same stamp stays."""
    if reading.start != meter.held.readings[0].start:
        held_count = clear_held(meter)
        if _held_hour(meter, rules) > latest_hour(meter):  # One from the past has been applied, and so is no loss.
            work.counts.discarded += held_count


@compiled
def _held_hour(meter: MeterState, rules: Rules) -> int:
    return hour_of(rules, meter.held.readings[0].start)


@compiled
def timing_of(meter: MeterState, reading: Reading, rules: Rules) -> Timing:
    is_energy = reading.kind == ENERGY
    interval_s = reading.interval_s
    if is_energy and interval_s == NO_INTERVAL_S:
        interval_s = meter.interval.learnt_s
    offset_s = reading.start - rules.phase_s
    if interval_s != NO_INTERVAL_S:
        offset_s = snap(offset_s, interval_s)
    return Timing(offset_s + rules.phase_s, offset_s, offset_s // HOUR, int(interval_s) if is_energy else NO_INTERVAL_S)


@compiled
def check_timing(reading: Reading, timing: Timing) -> Outcome:
    """Refuse energy that fits no slots. A total or a sample may be taken at any moment."""
    if reading.kind != ENERGY:
        return Outcome.ACCEPTED
    if timing.length_s == NO_INTERVAL_S:
        return Outcome.UNKNOWN_INTERVAL
    return Outcome.MISALIGNED if timing.offset_s % timing.length_s else Outcome.ACCEPTED


@compiled
def go_back(meter: MeterState, work: Work, rules: Rules, timing: Timing) -> None:
    """Give up what a wrong clock has put at this time and after it."""
    hour = timing.hour
    if not clock_jumps.was_skipped(meter, hour):
        return
    if hour <= meter.ring.newest_hour:  # If not, one channel jumped alone, and the slots never followed it.
        clock_jumps.mute_since_jump(meter)
        pass_over_origin(meter, hour - 1)
        rewind_history(meter, hour)
        turn_weather(meter, hour)
        turn_ring(meter, ring_of(meter, work.pool, rules), hour)
    clock_jumps.end_jump_at(meter, hour)
    rewind_channels(meter, hour)
    drop_raw_readings_from(meter, work.pool, timing.start)


@compiled
def check_source(meter: MeterState, reading: Reading, work: Work, rules: Rules, timing: Timing) -> Outcome:
    """Refuse a register that is sent as energy, and pass over a reading that the meter also tells more exactly."""
    is_use = reading.kind == ENERGY and reading.channel != EXPORT and not np.isnan(reading.value)
    if is_use and timing.hour >= meter.ring.newest_hour and looks_like_register(meter, reading.value, timing.hour):
        refuse_as_register(meter, work.pool, rules)
        return Outcome.LIKELY_REGISTER
    if not is_best_source(meter, reading, work.pool, rules, timing.hour):
        return Outcome.SUPERSEDED
    take_as_source(meter, reading, work.pool, timing.hour)
    return Outcome.ACCEPTED
