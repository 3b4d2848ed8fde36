"""From a register's totals to the energy between them, through rollovers, glitches, meter swaps and export."""

from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Flags, Floats, Ints
from metercast.stream.calendar import HOUR
from metercast.stream.jit import compiled
from metercast.stream.meters.layout import RawReading
from metercast.stream.readings import EXPORT, NET
from metercast.stream.structs import Array

# A step is believable up to STEP_FACTOR times the register's usual high rate, or SMALLEST_LIMIT_KW if that is more.
STEP_FACTOR = 20.0
SMALLEST_LIMIT_KW = 100.0
# A meter swap must not pass for a rollover, nor a glitch for one step of export, so those get this share of the limit.
WRAP_SHARE = 0.25
SHORTEST_STEP_S = 60  # Totals that are closer together are judged as if they were this far apart.
JITTER_KWH = 0.1  # A backward step up to this size is rounding.
LONGEST_GLITCH_S = 48 * HOUR
LONGEST_GLITCH_TOTALS = 1000
ZERO_EXPORT_S = 3 * HOUR  # An export register that shows zero for longer has been reset, and the sun is down.
# A register starts again at a power of ten, or where a binary counter of kWh or of Wh ends.
DIALS_KWH = np.array(
    [*(10.0 ** np.arange(3, 13)), 2**16, 2**16 / 1000, 2**24 / 1000, 2**32, 2**32 / 1000, 2**31 / 1000]
)


class Steps(NamedTuple):
    kwh: Floats  # up to each believed total from the one before; NaN over a meter swap
    is_believed: Flags


class _Register(NamedTuple):
    starts: Ints
    totals: Floats
    channel: int
    limit_kw: float


class _Step(NamedTuple):
    """The step that is being judged, from the last believed total to a later one."""

    last: int
    later: int
    level: float  # the last believed total, or an earlier one if that only stepped back by rounding
    kwh: float
    most_kwh: float  # that is believable in its time


@compiled
def register_steps(readings: Array[RawReading], has_exported: bool) -> Steps:
    """Judge one register's totals, which are in time order. `has_exported` tells of the time before them.

    Later totals decide about a doubtful one, so the newest may not be believed yet.
    """
    register = _register_of(readings)
    totals = register.totals
    steps = Steps(np.full(len(totals), np.nan), np.zeros(len(totals), np.bool_))
    last = 0
    level = totals[0]
    was_falling = False
    index = 1
    while index < len(totals):
        length_s = max(register.starts[index] - register.starts[last], SHORTEST_STEP_S)
        step = _Step(last, index, level, totals[index] - level, register.limit_kw * length_s / HOUR)
        if 0 <= step.kwh <= step.most_kwh or _is_export(register, step, was_falling, has_exported):
            kwh = step.kwh
            level = totals[index]
        elif -JITTER_KWH <= step.kwh < 0:
            kwh = 0.0
        else:
            glitch_length = _glitch_length(register, step)
            if glitch_length:
                # Small dips that recur are no glitches.
                has_exported |= _may_be_export(register, step) and -step.kwh <= step.most_kwh / STEP_FACTOR
                index += glitch_length
                continue
            if _is_doubtful(register, step):
                index += 1
                continue
            kwh = _energy_of_leap(register, step)
            level = totals[index]
        steps.kwh[index] = kwh
        steps.is_believed[index] = True
        was_falling = kwh < 0
        has_exported |= was_falling
        last = index
        index += 1
    return steps


@compiled
def _register_of(readings: Array[RawReading]) -> _Register:
    channel = readings[0].channel
    starts = np.empty(len(readings), np.int64)
    totals = np.empty(len(readings), np.float64)
    for index, raw in enumerate(readings):
        starts[index] = raw.start
        totals[index] = abs(raw.value) if channel == EXPORT else raw.value  # Some meters count export downwards.
    return _Register(starts, totals, channel, _limit_kw(starts, totals))


@compiled
def _limit_kw(starts: Ints, totals: Floats) -> float:
    """Return the highest believable rate: about STEP_FACTOR times the highest that is not in the top tenth."""
    rates = np.empty(len(totals))
    count = 0
    for index in range(1, len(totals)):
        if totals[index] > totals[index - 1] != 0:
            length_s = max(starts[index] - starts[index - 1], SHORTEST_STEP_S)
            rates[count] = (totals[index] - totals[index - 1]) * HOUR / length_s
            count += 1
    # The limit is raised until few rates are above it, since a sort would take seconds to compile.
    top_tenth = (count + 8) // 10
    limit_kw = SMALLEST_LIMIT_KW
    while _count_above(rates[:count], limit_kw) > top_tenth:
        limit_kw *= 1.5
    return limit_kw


@compiled
def _count_above(rates: Floats, limit_kw: float) -> int:
    count = 0
    for rate in rates:
        count += STEP_FACTOR * rate > limit_kw
    return count


@compiled
def _may_be_export(register: _Register, step: _Step) -> bool:
    """True for a believable fall of a net register, which runs backwards under export."""
    return bool(register.channel == NET and register.totals[step.later] != 0 and 0 < -step.kwh <= step.most_kwh)


@compiled
def _is_export(register: _Register, step: _Step, was_falling: bool, has_exported: bool) -> bool:
    totals = register.totals
    goes_on_falling = not _is_newest(register, step) and 0 < totals[step.later + 1] < totals[step.later]
    is_usual_dip = has_exported and -step.kwh <= WRAP_SHARE * step.most_kwh
    return _may_be_export(register, step) and (was_falling or goes_on_falling or is_usual_dip)


@compiled
def _is_newest(register: _Register, step: _Step) -> bool:
    return step.later == len(register.totals) - 1


@compiled
def _glitch_length(register: _Register, step: _Step) -> int:
    """Count the totals, from this step's on, that are a glitch.

    A glitch ends where the register leaps back to its old course. A new meter that creeps up to it is not a glitch.
    """
    starts = register.starts
    totals = register.totals
    for index in range(step.later + 1, min(step.later + LONGEST_GLITCH_TOTALS, len(totals))):
        if starts[index] - starts[step.later] > LONGEST_GLITCH_S:
            break
        if 0 <= totals[index] - step.level <= register.limit_kw * (starts[index] - starts[step.last]) / HOUR:
            most_kwh = register.limit_kw * (starts[index] - starts[index - 1]) / HOUR
            leaps = abs(totals[index] - totals[index - 1]) > most_kwh
            length = index - step.later
            return length if leaps or length == 1 or totals[index - 1] == 0 else 0
    return 0


@compiled
def _is_doubtful(register: _Register, step: _Step) -> bool:
    """True if an unbelievable total has to wait for later ones."""
    if register.totals[step.later] != 0:
        return _is_newest(register, step) and np.isnan(_energy_over_rollover(register, step))
    # Zero is the commonest glitch, so it takes the next total to show a rollover or a reset.
    is_reset = register.channel == EXPORT and register.starts[-1] - register.starts[step.last] > ZERO_EXPORT_S
    return bool(not is_reset and (_is_newest(register, step) or register.totals[step.later + 1] == 0))


@compiled
def _energy_of_leap(register: _Register, step: _Step) -> float:
    """Return the energy of an unbelievable step that the register goes on from, or NaN for a meter swap."""
    if step.kwh < 0:
        over_rollover = _energy_over_rollover(register, step)
        return step.kwh if np.isnan(over_rollover) and _may_be_export(register, step) else over_rollover
    # If the next step is of a like size, the load really is that much higher now.
    totals = register.totals
    is_swap = _is_newest(register, step) or totals[step.later + 1] - totals[step.later] < step.kwh / STEP_FACTOR
    return np.nan if is_swap else step.kwh


@compiled
def _energy_over_rollover(register: _Register, step: _Step) -> float:
    """Return the step's energy if the register went past the end of a dial, and else NaN."""
    total = register.totals[step.later]
    for dial in DIALS_KWH:
        kwh = dial - step.level + total
        if 0 <= total < step.level / 2 and step.level < dial and kwh <= min(WRAP_SHARE * step.most_kwh, dial / 10):
            return float(kwh)
    return np.nan
