"""The state of a set of meters: one row each, and pages for the readings that they received."""

import mmap
from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np

from metercast.stream.arrays import Ints, Records
from metercast.stream.meters.layout import METER, PAGE_SLOTS, SLOT

PAGE = np.dtype([("slots", SLOT, (PAGE_SLOTS,))])
FREE = ""  # the id of a row whose meter has expired
PAGE_SPANS = (("first_page", "page_count"), ("log_page", "log_pages"))  # the fields that point at pages


class MeterStore:
    """The service keeps one for each partition. Rows and pages past those in use are zero."""

    def __init__(self) -> None:
        self.ids: list[str] = []  # by row
        self.meters: Records = np.zeros(0, METER)
        self.pages: Records = np.zeros(0, PAGE)
        self.page_count = 0
        self._rows: dict[str, int] = {}
        self._free: set[int] = set()
        self._last_lookup: tuple[Sequence[str], Ints] = ((), np.empty(0, np.int32))

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def used_rows(self) -> Ints:
        return np.delete(np.arange(len(self.ids)), list(self._free))

    def row(self, meter_id: str) -> int:
        """Or -1. Unlike `find`, this may be called from another thread."""
        return self._rows.get(meter_id, -1)

    def find(self, meter_ids: Sequence[str]) -> Ints:
        """The row of each meter, or -1."""
        if meter_ids is not self._last_lookup[0]:  # all batches of a file share their ids
            rows = np.fromiter(map(self._rows.get, meter_ids, repeat(-1)), np.int32, len(meter_ids))
            self._last_lookup = meter_ids, rows
        return self._last_lookup[1]

    def rows_of(self, meter_ids: Sequence[str]) -> Ints:
        """The row of each meter, which is added if new. The ids must differ."""
        rows = self.find(meter_ids)
        if len(new := np.flatnonzero(rows < 0)):
            reused = [self._free.pop() for _ in range(min(len(new), len(self._free)))]
            rows = rows.copy()
            size = len(self.ids)
            rows[new] = [*reused, *range(size, size + len(new) - len(reused))]
            self.resize(size + len(new) - len(reused), self.page_count)
            self.name(rows[new].tolist(), map(meter_ids.__getitem__, new.tolist()))
            self._last_lookup = meter_ids, rows
        return rows

    def name(self, rows: Iterable[int], meter_ids: Iterable[str]) -> None:
        for row, meter_id in zip(rows, meter_ids, strict=True):
            if self._rows.get(self.ids[row]) == row:
                del self._rows[self.ids[row]]
            self.ids[row] = meter_id
            if meter_id == FREE:
                self._free.add(row)
            else:
                self._free.discard(row)
                self._rows[meter_id] = row
        self._last_lookup = (), np.empty(0, np.int32)

    def resize(self, row_count: int, page_count: int) -> None:
        """Rows that are cut off must be free and zero, and so must pages."""
        self._free.difference_update(range(row_count, len(self.ids)))
        self.ids[row_count:] = []
        self.page_count = page_count
        self.ids += [FREE] * (row_count - len(self.ids))
        self.meters = _with_room(self.meters, row_count)
        self.reserve_pages(page_count)

    def reserve_pages(self, count: int) -> None:
        self.pages = _with_room(self.pages, count)

    def pages_of(self, rows: Ints) -> Ints:
        """Row by row, the ring's and then the log's."""
        spans = np.array([[self.meters[name][rows] for name in names] for names in PAGE_SPANS])
        first, counts = spans.transpose(1, 2, 0).reshape(2, -1)
        pages: Ints = np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        return pages

    def erase(self, rows: Ints) -> None:
        """A row keeps its pages, emptied, for the next meter."""
        self.pages[self.pages_of(rows)] = 0
        kept = {name: self.meters[name][rows] for names in PAGE_SPANS for name in names}
        words(self.meters)[rows] = 0
        for name, column in kept.items():
            self.meters[name][rows] = column
        self.name(rows.tolist(), [FREE] * len(rows))


def words(table: Records) -> Ints:
    return table.view("<u4").reshape(len(table), table.itemsize // 4)


def _with_room(table: Records, count: int) -> Records:
    if count <= len(table):
        return table
    # An anonymous mapping takes memory only where it is written, so the spare room is free.
    grown = np.frombuffer(mmap.mmap(-1, 2 * count * table.itemsize, access=mmap.ACCESS_COPY), np.uint8)
    grown[: table.nbytes] = table.view(np.uint8)
    return grown.view(table.dtype)
