"""The lengths of rows that state none, learnt by the engine's rule, and whether a power is a mean or a sample.

A stamp that ends its interval, a mean power and a part of a sum cannot become readings without a length.
A row's follows from the stamps up to it, unless hindsight is asked for.
"""

import math
from enum import Enum

import numpy as np

from metercast.consumers.files.rows import ENDS, LEARNT, RESAMPLED, SAMPLE, SEEN, Row, bounds_of
from metercast.stream.arrays import Flags, Ints, Records
from metercast.stream.calendar import HOUR
from metercast.stream.ingest.intervals import JITTER, as_interval, interval_after
from metercast.stream.jit import compiled, kernel
from metercast.stream.meters.layout import METER, Interval
from metercast.stream.readings import NO_INTERVAL_S, POWER, REGISTER
from metercast.stream.structs import Array

_QUARTER_HOUR = HOUR // 4  # Every zone's hours start on one of UTC's quarter-hours.


class _Power(Enum):
    UNDECIDED = 0
    MEANS = 1
    SAMPLES = 2
    MEANS_THEN_SAMPLES = 3


def fill_lengths(rows: Records, series: Ints, with_hindsight: bool) -> None:
    """Fill in the lengths that are known, and flag the power samples. The rows are in order of series and stamp."""
    if not rows["reading"]["interval_s"].all():
        bounds = bounds_of(series)
        _fill(rows, bounds, np.zeros(len(bounds) - 1, METER["interval"]), with_hindsight)


def lacks_length(rows: Records) -> Flags:
    """Flag the rows that need a length, and have none. A total or a sample is a moment, and needs none."""
    is_moment = (rows["reading"]["kind"] == REGISTER) | (rows["flags"] & SAMPLE > 0)
    lacks: Flags = (rows["reading"]["interval_s"] == NO_INTERVAL_S) & ~is_moment
    return lacks


@kernel
def _fill(rows: Array[Row], bounds: Ints, states: Array[Interval], with_hindsight: bool) -> None:
    for number, state in enumerate(states):
        series = rows[bounds[number] : bounds[number + 1]]
        _learn_lengths(series, state, with_hindsight)
        if series[0].reading.kind == POWER:
            _flag_samples(series, with_hindsight)


@compiled
def _learn_lengths(rows: Array[Row], state: Interval, with_hindsight: bool) -> None:
    for index, row in enumerate(rows):
        earlier_s = state.learnt_s
        learnt_s = interval_after(state, row.reading.start)
        if row.reading.interval_s != NO_INTERVAL_S:
            state.learnt_s = row.reading.interval_s
            if earlier_s == NO_INTERVAL_S:
                _give_length(rows[:index], state.learnt_s)
            continue
        _give_length(rows[index : index + 1], learnt_s)
        if learnt_s == earlier_s:
            continue
        first = _first_of_run(rows, index, state.step_count)
        if earlier_s == NO_INTERVAL_S:  # The engine holds the readings that show the first length, and drops the rest.
            _give_length(rows[first:index], learnt_s)
            if with_hindsight:
                _give_length_in_hindsight(rows[:first], learnt_s)
        elif with_hindsight:
            ends_old_length = row.flags & ENDS > 0
            _give_length_in_hindsight(rows[first + ends_old_length : index], learnt_s)
    if with_hindsight and state.learnt_s == NO_INTERVAL_S:
        _give_length_in_hindsight(rows, _smallest_interval(rows))


@compiled
def _give_length(rows: Array[Row], length_s: int) -> None:
    for row in rows:
        if row.reading.interval_s == NO_INTERVAL_S and not row.flags & SEEN:
            row.reading.interval_s = length_s
            row.flags |= LEARNT


@compiled
def _give_length_in_hindsight(rows: Array[Row], length_s: int) -> None:
    """Give rows the length that later stamps have shown. No forecast may be made from them, since it would know."""
    for row in rows:
        if row.flags & LEARNT:
            row.reading.interval_s = length_s
            row.reading.ends_message = False


@compiled
def _first_of_run(rows: Array[Row], index: int, steps: int) -> int:
    """Return the first row with the stamp that lies this many steps back."""
    while index and (steps or rows[index - 1].reading.start == rows[index].reading.start):
        steps -= rows[index - 1].reading.start != rows[index].reading.start
        index -= 1
    return index


@compiled
def _smallest_interval(rows: Array[Row]) -> int:
    smallest_s = NO_INTERVAL_S
    for index in range(1, len(rows)):
        step_s = as_interval(rows[index].reading.start - rows[index - 1].reading.start)
        if step_s != NO_INTERVAL_S and (smallest_s == NO_INTERVAL_S or step_s < smallest_s):
            smallest_s = step_s
    return smallest_s


@compiled
def _flag_samples(rows: Array[Row], with_hindsight: bool) -> None:
    """Tell one series' samples from its means. Power is a mean from its first even stamps up to its first odd one."""
    power = _power_so_far(rows)
    for index, row in enumerate(rows):
        if row.flags & SEEN or not row.flags & LEARNT:
            continue
        if power == _Power.UNDECIDED:
            power = _power_shown_by(rows[_first_of_run(rows, index, 2) : index + 1])
            if power == _Power.SAMPLES:
                _flag(rows[:index], SAMPLE)
        elif power == _Power.MEANS and index and not _is_regular(rows, index, row.reading.interval_s):
            power = _Power.MEANS_THEN_SAMPLES
            if not row.flags & ENDS:  # The last mean holds until this sample.
                _flag(rows[index - 1 : index], SAMPLE | RESAMPLED)
        if power == _Power.SAMPLES:
            row.flags |= SAMPLE
        elif power == _Power.MEANS_THEN_SAMPLES:
            row.flags |= SAMPLE | RESAMPLED
            row.reading.interval_s = rows[max(index - 1, 0)].reading.interval_s
    if with_hindsight and power == _Power.UNDECIDED and not _are_regular(rows, rows[-1].reading.interval_s):
        _flag(rows, SAMPLE)


@compiled
def _power_so_far(rows: Array[Row]) -> _Power:
    power = _Power.UNDECIDED
    for row in rows:
        if row.flags & SAMPLE:
            return _Power.MEANS_THEN_SAMPLES if row.flags & RESAMPLED else _Power.SAMPLES
        if row.flags & SEEN:
            power = _Power.MEANS
    return power


@compiled
def _power_shown_by(rows: Array[Row]) -> _Power:
    """Judge by the rows of three stamps. If those are regular but uneven, a reading may be missing."""
    span_s = rows[-1].reading.start - rows[0].reading.start
    last_step_s = rows[-1].reading.start - rows[_first_of_run(rows, len(rows) - 1, 1)].reading.start
    first_step_s = span_s - last_step_s
    if not first_step_s:  # There are no three stamps yet.
        return _Power.UNDECIDED
    if not _are_regular(rows, as_interval(min(first_step_s, last_step_s))):
        return _Power.SAMPLES
    return _Power.MEANS if as_interval(first_step_s) == as_interval(last_step_s) else _Power.UNDECIDED


@compiled
def _flag(rows: Array[Row], flags: int) -> None:
    for row in rows:
        if row.flags & LEARNT:
            row.flags |= flags


@compiled
def _are_regular(rows: Array[Row], interval_s: int) -> bool:
    are_regular = True
    for index in range(len(rows)):
        are_regular &= _is_regular(rows, index, interval_s)
    return are_regular


@compiled
def _is_regular(rows: Array[Row], index: int, interval_s: int) -> bool:
    """True if a row lies on the interval's grid, and comes a whole number of intervals after the one before."""
    if interval_s == NO_INTERVAL_S:
        return False
    start = rows[index].reading.start
    step_s = start - rows[max(index - 1, 0)].reading.start
    grid_s = math.gcd(int(interval_s), _QUARTER_HOUR)
    return max(_distance_to_multiple(step_s, interval_s), _distance_to_multiple(start, grid_s)) <= JITTER * interval_s


@compiled
def _distance_to_multiple(number: int, of: int) -> int:
    return min(number % of, -number % of)
