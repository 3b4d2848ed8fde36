"""From a register's totals to the energy between them, through rollovers, glitches, meter swaps and export."""

from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Flags, Floats, Ints
from metercast.stream.calendar import HOUR
from metercast.stream.jit import compiled, kernel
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
CALM_STEPS = 3  # After this many ordinary steps in a row, no earlier total is in doubt.
LONGEST_STANDSTILL_S = 2 * ZERO_EXPORT_S  # What lies before a longer one has been settled.
NOT_CALM = -1
# A register starts again at a power of ten, or where a binary counter of kWh or of Wh ends.
DIALS_KWH = np.array(
    [*(10.0 ** np.arange(3, 13)), 2**16, 2**16 / 1000, 2**24 / 1000, 2**32, 2**32 / 1000, 2**31 / 1000]
)
SMALLEST_TARIFF_DIAL_KWH = 10_000  # A smaller fall in a sum of tariffs is more likely a glitch, or export.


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


@kernel
def steps_as_they_came(totals: Array[RawReading]) -> tuple[Steps, Ints]:
    """Judge a long series as the engine would have, total by total. Also return when each verdict last changed."""
    steps = Steps(np.full(len(totals), np.nan), np.zeros(len(totals), np.bool_))
    settled = np.zeros(len(totals), np.int64)
    first = 0  # the oldest total that is still kept
    has_exported = False
    for newest in range(1, len(totals)):
        now = int(np.int64(totals[newest].start))
        while first < newest - CALM_STEPS and totals[first + CALM_STEPS].start < now - LONGEST_GLITCH_S:
            first += 1
            has_exported |= steps.kwh[first] < 0
        kept = totals[first : newest + 1]
        settled[newest] = now
        if calm_since(kept, len(kept) - 1, now - 1) != NOT_CALM:
            steps.kwh[newest] = _total_of(kept[-1]) - _total_of(kept[-2])
            steps.is_believed[newest] = True
            continue
        judged = first + int(np.argmax(steps.is_believed[first:newest])) if first else 0  # not from within a glitch
        fresh = register_steps(totals[judged : newest + 1], has_exported)
        for index in range(max(judged + 1, first + CALM_STEPS if first else 0), newest + 1):
            kwh = fresh.kwh[index - judged]
            is_believed = fresh.is_believed[index - judged]
            is_same_kwh = steps.kwh[index] == kwh or (np.isnan(steps.kwh[index]) and np.isnan(kwh))
            if not is_same_kwh or steps.is_believed[index] != is_believed:
                steps.kwh[index] = kwh
                steps.is_believed[index] = is_believed
                settled[index] = now
    return steps, settled


@compiled
def calm_since(kept: Array[RawReading], place: int, from_s: int) -> int:
    """Return a place from which a register has taken only ordinary steps up to this one, or NOT_CALM.

    Such a total changes no verdict on those before it, and the steps that end after `from_s` can be judged from that
    place on. Nearly all totals are like that, which spares judging two days of them each time. Other channels among
    `kept` are passed over.
    """
    channel = kept[place].channel
    later = place
    level = _total_of(kept[place])
    steps = 0
    next_kw = 0.0
    for index in range(place - 1, -1, -1):
        if kept[index].channel != channel:
            continue
        total = _total_of(kept[index])
        length_s = max(int(np.int64(kept[later].start) - np.int64(kept[index].start)), SHORTEST_STEP_S)
        kw = (_total_of(kept[later]) - total) * HOUR / length_s
        if not _is_ordinary(kw, next_kw if steps else kw, kept[later]):
            return NOT_CALM
        if kept[later].start > from_s:
            level = total
        steps += 1
        later = index
        next_kw = kw
        # A total that stands still may follow a step back by rounding, or a drop to zero.
        has_stood_long = kept[index].start < from_s - LONGEST_STANDSTILL_S and (total != 0 or channel == EXPORT)
        if steps >= CALM_STEPS and (abs(level - total) > JITTER_KWH or has_stood_long):
            break
    return later if steps >= CALM_STEPS else NOT_CALM


@compiled
def _is_ordinary(kw: float, next_kw: float, end: RawReading) -> bool:
    """True for a step that goes the way of the next, if both are small or neither dwarfs the other."""
    if (kw < 0) != (next_kw < 0) or (kw < 0 and (end.channel != NET or end.value <= 0)):
        return False
    larger_kw = max(abs(kw), abs(next_kw))
    return larger_kw <= max(SMALLEST_LIMIT_KW, STEP_FACTOR * min(kw, next_kw))


@compiled
def _total_of(raw: RawReading) -> float:
    return abs(raw.value) if raw.channel == EXPORT else raw.value  # Some meters count export downwards.


@compiled
def _register_of(readings: Array[RawReading]) -> _Register:
    channel = readings[0].channel
    starts = np.empty(len(readings), np.int64)
    totals = np.empty(len(readings), np.float64)
    for index, raw in enumerate(readings):
        starts[index] = raw.start
        totals[index] = _total_of(raw)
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
    """Return the step's energy if the register went past the end of a dial, and else NaN.

    The total may be a sum of tariffs, of which only one has started again.
    """
    total = register.totals[step.later]
    for dial in DIALS_KWH:
        kwh = dial - step.level + total
        fits_dial = (total < step.level / 2 and step.level < dial) or dial >= SMALLEST_TARIFF_DIAL_KWH
        if total >= 0 and fits_dial and 0 <= kwh <= min(WRAP_SHARE * step.most_kwh, dial / 10):
            return float(kwh)
    return np.nan
