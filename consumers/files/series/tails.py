"""Which rows a table that comes in pieces keeps for the next piece."""

import numpy as np

from metercast.consumers.files.rows import LOCAL, PART, REPEAT, RESAMPLED, SEEN, USUAL_PARTS_S, Row
from metercast.stream.arrays import Flags, Ints
from metercast.stream.calendar import HOUR
from metercast.stream.jit import compiled, kernel
from metercast.stream.meters.layout import MAX_HELD
from metercast.stream.readings import ENERGY, REGISTER
from metercast.stream.structs import Array

TAIL_ROWS = 16  # This many stamps show a change of the interval.
MOST_TAIL_ROWS = 4096
RECENT_S = 2 * HOUR  # This reaches back over the autumn's repeated hour, and over a mean that is made of samples.


@kernel
def choose_tails(rows: Array[Row], bounds: Ints, is_new: Flags, is_kept: Flags) -> int:
    """Flag the rows to keep, which are in order of series and stamp. Return how many are given up unused."""
    left_out = 0
    for number in range(len(bounds) - 1):
        first = bounds[number]
        end = bounds[number + 1]
        _choose(rows[first:end], is_new[first:end], is_kept[first:end])
        left_out += _give_up_waiting(rows[first:end], is_kept[first:end])
    return left_out


@compiled
def _choose(rows: Array[Row], is_new: Flags, is_kept: Flags) -> None:
    """Keep what leads up to the highest stamp, and to the piece's own.

    The highest alone would keep only a wrong year's rows from then on, and the piece's alone only late ones.
    """
    new = np.flatnonzero(is_new)
    if not len(new):
        is_kept[:] = True
        return
    for last in (len(rows) - 1, new[0], new[-1]):
        _keep_up_to(rows, last, is_kept)


@compiled
def _keep_up_to(rows: Array[Row], last: int, is_kept: Flags) -> None:
    flags = rows[last].flags
    reach_s = USUAL_PARTS_S if flags & PART else RECENT_S * (flags & (LOCAL | RESAMPLED) > 0)
    stamp = rows[last].reading.start
    # If the clocks have just gone back, higher stamps came earlier.
    while last + 1 < len(rows) and rows[last + 1].reading.start <= stamp + min(reach_s, HOUR):
        last += 1
    count = 0
    for index in range(last, -1, -1):
        reading = rows[index].reading
        if count >= MOST_TAIL_ROWS or (count >= TAIL_ROWS and reading.start < stamp - reach_s):
            break
        is_void = reading.kind == REGISTER and np.isnan(reading.value)
        if not is_void and not _is_replaced(rows, index):
            is_kept[index] = True
            count += 1


@compiled
def _is_replaced(rows: Array[Row], index: int) -> bool:
    """True if a later row is for the same time."""
    for later in rows[index + 1 :]:
        if later.reading.start != rows[index].reading.start:
            break
        if later.flags & REPEAT == rows[index].flags & REPEAT:
            return True
    return False


@compiled
def _give_up_waiting(rows: Array[Row], is_kept: Flags) -> int:
    """Drop the rows that can no longer be among the stamps that show an interval, and count them."""
    left_out = 0
    later_stamps = 0
    is_overtaken = False
    for index in range(len(rows) - 1, -1, -1):
        row = rows[index]
        if row.flags & SEEN:
            is_overtaken = True
        elif not _is_replaced(rows, index):
            if is_overtaken or (row.reading.kind == ENERGY and later_stamps >= MAX_HELD):
                is_kept[index] = False
            left_out += not is_kept[index]
            later_stamps += 1
    return left_out
