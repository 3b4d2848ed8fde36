"""A file's rows in typed form. Their stamps and values are still as the file gives them."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from metercast.stream.arrays import Ints, Records
from metercast.stream.errors import InputError
from metercast.stream.readings import READING

ROW = np.dtype(
    [
        ("reading", READING),
        ("line", "<u4"),  # as its reader counts them
        ("file", "<u2"),  # the number of its reader
        ("series", "u1"),  # A meter's series are converted one by one, and then added up.
        ("flags", "u1"),
        ("of_day_s", "<i4"),  # the time of day as it was written, where COUNTS_HOURS is set
    ]
)
_ROW_FIELDS = frozenset(ROW.names or ())

# A row's flags.
LOCAL = 1  # The stamp is on a local clock.
ENDS = 2  # The stamp ends its interval.
REPEAT = 4  # The stamp is marked as the second of two equal ones.
COUNTS_HOURS = 8  # The stamp may count hours since midnight.
FILLER = 16  # Each day has this cell, even if the clocks skip its time.
PART = 32  # The value is one of several to add up.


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
