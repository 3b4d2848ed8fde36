"""A file's rows in typed form. Their stamps and values are still as the file gives them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, repeat
from typing import Annotated, Protocol

import numpy as np
from numpy.typing import ArrayLike

from metercast.stream.arrays import Flags, Ints, Records
from metercast.stream.calendar import DAY, HOUR
from metercast.stream.errors import InputError
from metercast.stream.readings import CHANNELS, KINDS, Reading
from metercast.stream.structs import Int32, Struct, UInt8, UInt32, dtype_of


class Row(Struct):
    reading: Reading
    line: UInt32  # as its reader counts them
    file: Annotated[int, "<u2"]  # the number of its reader
    series: UInt8  # It keeps a meter's tariffs or phases apart until they are added up.
    flags: Annotated[int, "<u2"]
    of_day_s: Int32  # the time of day as it was written, where COUNTS_HOURS is set


ROW = dtype_of(Row, align=False)
_ROW_FIELDS = frozenset(ROW.names or ())
MOST_SERIES = 256  # of one meter, kind and channel
USUAL_PARTS_S = 2 * DAY * HOUR  # The sums of this long show how many parts a meter's sums usually have.
_STAMP_BITS = 36  # They tell two thousand years apart.

# The flags that a reader gives a row.
LOCAL = 1  # The stamp is on a local clock.
ENDS = 2  # The stamp ends its interval.
REPEAT = 4  # The stamp is the second of two equal ones.
COUNTS_HOURS = 8  # The stamp may count hours since midnight.
FILLER = 16  # Each day has this cell, even if the clocks skip its time.
PART = 32  # The value is one of several of its direction, to add up.
BLANK_IS_IDLE = 64  # The value is one direction, which may be blank while the other is active.
WHOLE_LINE = 128  # Its line has every part and direction of its stamp.
# Those that are found out later.
LEARNT = 256  # The row states no length, so any that it has comes from the stamps.
SAMPLE = 512  # The power is that of a moment, and no mean.
RESAMPLED = 1024  # It is a sample in a series that began as means.
OMITS_IDLE = 2048  # The row's meter has no rows for its idle direction.
SEEN = 4096  # The row is of an earlier piece, and has been passed on.


class MeterCodes(dict[str, int]):
    """A number for each meter of all the files, counted from 0."""

    def __init__(self, most: float) -> None:
        self._most = most

    def of(self, meter_ids: Sequence[str]) -> Ints:
        """Return each meter's number. A new meter gets the next one."""
        codes = np.fromiter(map(self.get, meter_ids, repeat(-1)), np.int32, len(meter_ids))
        new = np.flatnonzero(codes < 0)
        codes[new] = [self.setdefault(meter_ids[index], len(self)) for index in new.tolist()]
        if len(self) > self._most:
            raise InputError(f"there are over {self._most:,} meters; check --meter-column, or raise limits.meters")
        return codes


class Reader(Protocol):
    """A file, or a sheet of one, in any format."""

    label: str

    def rows(self, meters: MeterCodes) -> Iterator[Records]:
        """Yield ROW rows, some at a time."""

    def locate(self, line: int) -> str:
        """Say where a user finds a row."""

    def describe(self) -> dict[str, str]:
        """Say how the file was understood. Call this after `rows`."""


def new_rows(count: int, **columns: ArrayLike) -> Records:
    """Return ROW rows made from columns of ROW or of READING."""
    rows = np.zeros(count, ROW)
    defaults = {"temperature_c": np.nan, "humidity_pct": np.nan, "ends_message": True}
    for name, values in (defaults | columns).items():
        owner = rows if name in _ROW_FIELDS else rows["reading"]
        owner[name] = values
    return rows


def has_flag(rows: Records, flags: int) -> Flags:
    """Return which rows have any of these flags."""
    has_any: Flags = (rows["flags"] & flags) != 0
    return has_any


def joined(parts: Sequence[Records]) -> Records:
    """Concatenate ROW rows. Going through bytes spares NumPy's slow comparison of their nested types."""
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), ROW)


def source_keys(readings: Records) -> Ints:
    """Return one number for each meter, kind and channel."""
    keys = readings["meter"].astype(np.int64) * len(KINDS) + readings["kind"]
    with_channels: Ints = keys * len(CHANNELS) + readings["channel"]
    return with_channels


def stamp_keys(numbers: Ints, stamps: Ints) -> Ints:
    """Return one number for each pair, which sorts by the number and then by the stamp."""
    keys: Ints = numbers.astype(np.int64) << _STAMP_BITS | stamps.clip(0, 2**_STAMP_BITS - 1)
    return keys


def sort_by_series(rows: Records) -> tuple[Records, Ints]:
    """Return the rows in order of series and stamp, and the number of each one's series, counted from 0."""
    keys = source_keys(rows["reading"]) * MOST_SERIES + rows["series"]
    order = np.lexsort([rows["reading"]["start"], keys])
    keys = keys[order]
    series = np.zeros(len(keys), np.int64)
    np.cumsum(keys[1:] != keys[:-1], out=series[1:])
    return rows.take(order), series


def split_by_series(rows: Records, series: Ints) -> list[Records]:
    return [rows[first:end] for first, end in pairwise(bounds_of(series))]


def bounds_of(values: Ints) -> Ints:
    """Return where each run of equal values starts, and then where the last one ends."""
    is_bound = np.ones(len(values) + 1, bool)
    is_bound[1:-1] = values[1:] != values[:-1]
    return np.flatnonzero(is_bound)
