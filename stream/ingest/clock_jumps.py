"""A meter's clock: which stamps are off it, and which of those it may move to."""

from enum import Enum

from metercast.stream.calendar import DAY, HOUR, WEEK
from metercast.stream.jit import compiled
from metercast.stream.meters.channels import latest_hour
from metercast.stream.meters.layout import HISTORY_HOURS, NEVER, MeterState
from metercast.stream.meters.rules import Rules, hour_of
from metercast.stream.meters.slots import has_readings
from metercast.stream.readings import AHEAD, ON_TIME, SORTED, Reading

JUMP_HOURS = 12  # A jump this long is an outage or a wrong clock. A shorter one may be readings out of order.
FAR_HOURS = WEEK  # After a jump this long, too little of the history is left to forecast the time before it.
TRIAL_HOURS = 4 * DAY  # For this long, a new meter may turn out to have started on a wrong clock.


class Stamp(Enum):
    """Where a stamp lies, as the meter's clock sees it."""

    ON_THE_CLOCK = 0  # It carries on, is late, or makes a jump that its witness vouches for.
    JUMP = 1
    RETURN = 2  # It is from the time before a jump, and so far back that the meter has to go there.
    FUTURE = 3


@compiled
def judge_stamp(meter: MeterState, reading: Reading, hour: int) -> Stamp:
    if not has_readings(meter):
        return Stamp.ON_THE_CLOCK
    step_hours = hour - latest_hour(meter)
    if step_hours <= max(meter.jump.step_hours, 1):
        return Stamp.RETURN if _is_return(meter, reading, hour) else Stamp.ON_THE_CLOCK
    # A witness counts only if it has agreed with the meter so far, since a producer's clock can be wrong too.
    if reading.witness == AHEAD and meter.jump.witness != AHEAD:
        return Stamp.FUTURE
    is_live_again = reading.witness == ON_TIME and is_clock_right(meter)
    is_in_order = reading.witness == SORTED and step_hours < JUMP_HOURS
    return Stamp.ON_THE_CLOCK if is_live_again or is_in_order else Stamp.JUMP


@compiled
def is_clock_right(meter: MeterState) -> bool:
    return meter.jump.witness == ON_TIME


@compiled
def _is_return(meter: MeterState, reading: Reading, hour: int) -> bool:
    age_hours = latest_hour(meter) - hour
    if reading.witness == ON_TIME:  # The meter's clock is in the future then, however it got there.
        return age_hours > 2 * DAY
    if is_clock_right(meter) or not meter.jump.from_hour <= hour < meter.jump.to_hour:
        return False
    hours_since_jump = latest_hour(meter) - meter.jump.to_hour
    if has_never_jumped(meter) and hours_since_jump == 0:  # The meter has next to nothing to lose.
        return age_hours >= JUMP_HOURS
    return age_hours >= FAR_HOURS and not (has_never_jumped(meter) and hours_since_jump >= TRIAL_HOURS)


@compiled
def confirms(meter: MeterState, rules: Rules, start: int, held_start: int) -> bool:
    """True if a stamp off the meter's clock bears out the one before it.

    The two must be close, unless little is at stake: a meter that reports only now and then jumps with every reading.
    """
    held_hours_ahead = hour_of(rules, held_start) - latest_hour(meter)
    is_short_jump = 0 < held_hours_ahead < HISTORY_HOURS
    most_hours = HISTORY_HOURS if is_short_jump else JUMP_HOURS + meter.jump.step_hours
    return start != held_start and -JUMP_HOURS * HOUR < start - held_start < most_hours * HOUR


@compiled
def note_step(meter: MeterState, step_hours: int) -> None:
    meter.jump.step_hours = step_hours if 0 < step_hours < HISTORY_HOURS else 1


@compiled
def note_witness(meter: MeterState, reading: Reading) -> None:
    meter.jump.witness = reading.witness


@compiled
def note_jump(meter: MeterState, from_hour: int, to_hour: int) -> None:
    if not is_far_from_home(meter):
        meter.jump.from_hour = from_hour
    meter.jump.to_hour = to_hour


@compiled
def is_far_from_home(meter: MeterState) -> bool:
    """True for two weeks after a jump of FAR_HOURS or more. A further jump then leaves the way back open."""
    jump = meter.jump
    is_recent = meter.ring.newest_hour - jump.to_hour < HISTORY_HOURS
    return is_recent and jump.to_hour - jump.from_hour >= FAR_HOURS and not has_never_jumped(meter)


@compiled
def end_jump_at(meter: MeterState, hour: int) -> None:
    """Note that the meter has gone back to this hour."""
    meter.jump.from_hour = NEVER if has_never_jumped(meter) else hour
    meter.jump.to_hour = hour


@compiled
def has_never_jumped(meter: MeterState) -> bool:
    """True if the meter has kept to one clock. `jump.to_hour` is then the hour of its first reading."""
    return meter.jump.from_hour == NEVER
