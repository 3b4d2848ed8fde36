"""The first stage, admit: whether a reading can be used now, or has to wait.

It waits while its length is unknown, and while its stamp jumps too far from the meter's clock to be believed alone.
"""

from typing import NamedTuple

from metercast.stream.ingest import clock_jumps
from metercast.stream.ingest.clock_jumps import JUMP_HOURS, Evidence
from metercast.stream.ingest.held import clear_held, hold_in_order, hold_jump
from metercast.stream.ingest.intervals import follow_interval, learn_interval
from metercast.stream.ingest.registers.detection import follow_refused, is_refused
from metercast.stream.ingest.work import Work
from metercast.stream.jit import compiled
from metercast.stream.meters.channels import latest_hour
from metercast.stream.meters.layout import MAX_HELD, MeterState
from metercast.stream.meters.rules import Rules, hour_of
from metercast.stream.meters.slots import has_readings
from metercast.stream.readings import (
    EARLIEST_START,
    ENERGY,
    LATEST_START,
    MAX_KWH,
    NO_INTERVAL_S,
    Outcome,
    Reading,
)


class Admission(NamedTuple):
    outcome: Outcome  # ACCEPTED if the reading is to be applied now
    releases_held: bool  # The meter's held readings are to be applied first.
    goes_back: bool  # The meter's latest jump has turned out to be a wrong clock.


@compiled
def admit(meter: MeterState, reading: Reading, work: Work, rules: Rules) -> Admission:
    """Decide whether a reading is applied now, is held, or is refused, and what becomes of those already held."""
    if not EARLIEST_START <= reading.start < LATEST_START or abs(reading.value) > MAX_KWH:
        return _without_release(Outcome.OUT_OF_RANGE)
    follow_refused(meter, reading)
    if is_refused(meter, reading):
        return _without_release(Outcome.LIKELY_REGISTER)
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
    return _without_release(Outcome.ACCEPTED)


@compiled
def _without_release(outcome: Outcome) -> Admission:
    return Admission(outcome, releases_held=False, goes_back=False)


@compiled
def _wait_for_interval(meter: MeterState, reading: Reading) -> Admission:
    """Hold the reading, and release all that are held once their stamps show the interval."""
    was_full = meter.held.count == MAX_HELD
    hold_in_order(meter, reading)
    if not learn_interval(meter):
        return _without_release(Outcome.UNKNOWN_INTERVAL if was_full else Outcome.HELD)
    return Admission(Outcome.HELD, releases_held=True, goes_back=False)


@compiled
def _admit_jump(meter: MeterState, reading: Reading, work: Work, rules: Rules) -> Admission:
    """Hold a reading from far ahead, until a second one confirms its time."""
    if clock_jumps.confirms_held(meter, reading.start) and _held_hour(meter, rules) >= latest_hour(meter):
        return Admission(Outcome.ACCEPTED, releases_held=True, goes_back=False)
    _give_up_held(meter, reading, work, rules)
    hold_jump(meter, reading)
    return _without_release(Outcome.HELD)


@compiled
def _admit_return(meter: MeterState, reading: Reading, work: Work, rules: Rules) -> Admission:
    """Go back to the time before a jump, once enough readings have come from there.

    A reading from the past is most often just late, so it is applied as such even while it is held.
    """
    if not (clock_jumps.confirms_held(meter, reading.start) and _held_hour(meter, rules) < latest_hour(meter)):
        _give_up_held(meter, reading, work, rules)
        hold_jump(meter, reading)
        return _without_release(Outcome.ACCEPTED)
    proof_hours = clock_jumps.hours_of_proof(meter, reading)
    if not proof_hours:
        return Admission(Outcome.ACCEPTED, releases_held=True, goes_back=True)
    if hour_of(rules, reading.start) - _held_hour(meter, rules) < proof_hours:
        return _without_release(Outcome.ACCEPTED)
    clear_held(meter)  # It only marked where the proof began, and the meter goes back to the present reading.
    return Admission(Outcome.ACCEPTED, releases_held=False, goes_back=True)


@compiled
def _give_up_held(meter: MeterState, reading: Reading, work: Work, rules: Rules) -> None:
    """Drop what is held, since the meter's clock has gone elsewhere. Another channel of the same stamp stays."""
    if reading.start != meter.held.readings[0].start:
        if _held_hour(meter, rules) > latest_hour(meter):  # One from the past has been applied, and so is no loss.
            work.counts.discarded += meter.held.count
        clear_held(meter)


@compiled
def _held_hour(meter: MeterState, rules: Rules) -> int:
    return hour_of(rules, meter.held.readings[0].start)
