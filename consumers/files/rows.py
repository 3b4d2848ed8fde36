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
        ("line", "<u4"),
        ("file", "<u2"),
        ("series", "u1"),  # a meter's series are converted one by one, and then added up
        ("flags", "u1"),
        ("of_day_s", "<i4"),  # where COUNTS_HOURS is set
    ]
)
# The stamp is on a local clock; it ends its interval; it is marked as the second of two equal ones; it may count hours
# since midnight; it is a cell that each day has, even if the clocks skip it; its value is one of several to add.
LOCAL = 1
ENDS = 2
REPEAT = 4
COUNTS_HOURS = 8
FILLER = 16
PART = 32


class MeterCodes(dict[str, int]):
    """Numbers the meters of all files."""

    def __init__(self, most: float) -> None:
        self._most = most

    def of(self, meter_ids: Sequence[str]) -> Ints:
        codes = np.fromiter(map(self.get, meter_ids, repeat(-1)), np.int32, len(meter_ids))
        new = np.flatnonzero(codes < 0)
        codes[new] = [self.setdefault(meter_ids[index], len(self)) for index in new.tolist()]
        if len(self) > self._most:
            raise InputError(f"there are over {self._most:,} meters; check --meter-column, or raise limits.meters")
        return codes


class Reader(Protocol):
    label: str

    def rows(self, meters: MeterCodes) -> Iterator[Records]: ...
    def locate(self, line: int) -> str:
        """Where a user finds a row."""

    def describe(self) -> dict[str, str]:
        """How it was read. Call this after `rows`."""


def new_rows(count: int, **columns: ArrayLike) -> Records:
    """ROW rows from columns of ROW or of READING."""
    rows = np.zeros(count, ROW)
    for name, values in ({"temperature_c": np.nan, "humidity_pct": np.nan, "ends_message": True} | columns).items():
        (rows if name in (ROW.names or ()) else rows["reading"])[name] = values
    return rows
