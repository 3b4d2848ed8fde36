"""Which pass of the hour that the autumn repeats a local stamp belongs to.

Of two rows with one stamp in one file, the later in the file's order is in the second pass. But rows also come twice,
as when deliveries overlap. So a row with the value of the first is taken for a copy, unless the second is due.
"""

import numpy as np

from metercast.consumers.files.rows import REPEAT, SEEN, Row, bounds_of, has_flag
from metercast.stream.arrays import Flags, Ints, Records
from metercast.stream.calendar import HOUR
from metercast.stream.ingest.intervals import JITTER
from metercast.stream.jit import kernel
from metercast.stream.structs import Array


def second_passes(rows: Records, series: Ints, early: Ints, late: Ints) -> Flags:
    """Flag the rows whose time is the `late` of the two that it can be. The rows are in order of series and stamp."""
    is_second = np.zeros(len(rows), bool)
    places = np.flatnonzero(early != late)
    if not len(places):
        return is_second
    doubtful = rows[places]
    own_series = series[places]
    last_rows = series.searchsorted(own_series, "right") - 1
    goes_on = early[last_rows] > late[places]  # The series has come past the second pass.
    in_file_order = doubtful["line"].astype(int) * _directions(rows, series)[own_series]
    hours = np.append(0, (np.diff(own_series) != 0) | (np.diff(early[places]) > HOUR)).cumsum()
    # Overlapping files repeat rows too, so each is taken alone. Rows of an earlier piece go with the first.
    order = np.lexsort([in_file_order, ~has_flag(doubtful, SEEN), doubtful["file"], hours])
    places = places[order]
    bounds = bounds_of(hours[order] << 16 | doubtful["file"][order])
    found = np.zeros(len(places), bool)
    _find(rows[places], bounds, early[places], late[places], goes_on[order], found)
    is_second[places] = found
    return is_second


def _directions(rows: Records, series: Ints) -> Ints:
    """Return -1 for each series whose file runs backwards in time, and 1 for the others."""
    is_new = ~has_flag(rows, SEEN)
    is_step = is_new[1:] & is_new[:-1] & (np.diff(series) == 0) & (np.diff(rows["reading"]["start"]) != 0)
    downwards = np.sign(np.diff(rows["line"].astype(int))) * is_step
    return np.where(np.bincount(series[1:], downwards, minlength=series[-1] + 1) < 0, -1, 1)


@kernel
def _find(rows: Array[Row], bounds: Ints, early: Ints, late: Ints, goes_on: Flags, is_second: Flags) -> None:
    """Go through each series' repeated hour in the order of its file."""
    for number in range(len(bounds) - 1):
        hour = slice(bounds[number], bounds[number + 1])
        base = early[hour].min()
        span = early[hour].max() - base + 1
        counts = np.zeros(span, np.int32)  # of the rows with each stamp
        firsts = np.full(span, -1, np.int32)
        for index in range(hour.start, hour.stop):
            counts[early[index] - base] += 1
        newest = base - HOUR
        for index in range(hour.start, hour.stop):
            row = rows[index]
            stamp = early[index] - base
            if row.flags & (SEEN | REPEAT) or firsts[stamp] < 0:
                is_second[index] = row.flags & REPEAT > 0
            else:
                first_value = rows[firsts[stamp]].reading.value
                is_alike = row.reading.value == first_value or (np.isnan(row.reading.value) and np.isnan(first_value))
                step_s = row.reading.interval_s if row.reading.interval_s else HOUR
                is_due = 0 < late[index] - newest <= (1 + JITTER) * step_s
                is_second[index] = not is_alike or is_due or (goes_on[index] and counts[stamp] == 2)
            if firsts[stamp] < 0:
                firsts[stamp] = index
            newest = max(newest, late[index] if is_second[index] else early[index])
