"""The state of a set of meters: one row each, and pages of slots for the readings that they received."""

import mmap
from collections.abc import Sequence

import numpy as np

from stream.arrays import Ints, Records
from stream.layout import METER, PAGE_SLOTS, SLOT

PAGE = np.dtype([("slots", SLOT, (PAGE_SLOTS,))])


class MeterStore:
    """The service keeps one for each partition. Rows and pages past those in use are zero."""

    def __init__(self) -> None:
        self.ids: list[str] = []
        self.meters: Records = np.zeros(0, METER)
        self.pages: Records = np.zeros(0, PAGE)
        self.page_count = 0
        self._rows: dict[str, int] = {}
        self._last_lookup: tuple[Sequence[str], Ints] = ((), np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self.ids)

    def rows_of(self, meter_ids: Sequence[str]) -> Ints:
        """The row of each meter, which is added if new."""
        if meter_ids is self._last_lookup[0]:  # all batches of a file share their ids
            return self._last_lookup[1]
        for meter_id in meter_ids:
            if meter_id not in self._rows:
                self._rows[meter_id] = len(self.ids)
                self.ids.append(meter_id)
        self.meters = _with_room(self.meters, len(self.ids))
        self._last_lookup = meter_ids, np.fromiter(map(self._rows.__getitem__, meter_ids), np.int32, len(meter_ids))
        return self._last_lookup[1]

    def reserve_pages(self, count: int) -> None:
        self.pages = _with_room(self.pages, count)


def _with_room(table: Records, count: int) -> Records:
    if count <= len(table):
        return table
    # An anonymous mapping takes memory only where it is written, so the spare room is free.
    grown = np.frombuffer(mmap.mmap(-1, 2 * count * table.itemsize, access=mmap.ACCESS_COPY), np.uint8)
    grown[: table.nbytes] = table.view(np.uint8)
    return grown.view(table.dtype)
