"""The state of a set of meters: one row each, and pages for the readings that they received."""

import mmap
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple, cast

import numpy as np

from metercast.stream.arrays import Ints, Records
from metercast.stream.jit import compiled
from metercast.stream.meters.layout import (
    METER,
    PAGE_SLOTS,
    RAW_READING,
    SLOT,
    MeterState,
    PageSpan,
    RawReading,
    Slot,
)
from metercast.stream.structs import Array

PAGE = np.dtype([("slots", SLOT, (PAGE_SLOTS,))])
FREE = ""  # the id of a row whose meter has expired
NO_ROW = -1


class PagePool(NamedTuple):
    """A store's pages, as compiled code sees them. `slots` and `raw_readings` are two views of the same memory."""

    slots: Array[Slot]
    raw_readings: Array[RawReading]
    used: Ints  # one number: the count of pages that are given out


@compiled
def take_pages(pool: PagePool, span: PageSpan, count: int) -> None:
    """Point a meter's span at fresh pages. The store must have reserved them, since compiled code cannot grow it."""
    span.first = pool.used[0]
    span.count = count
    pool.used[0] += count


@compiled
def keep_pages(span: PageSpan, count: int) -> None:
    """Give up all but the first pages of a span. The others must be zero, and `compaction.py` reclaims them."""
    span.count = min(span.count, count)


class _Lookup(NamedTuple):
    meter_ids: Sequence[str]
    rows: Ints


_NO_LOOKUP = _Lookup((), np.empty(0, np.int32))


class MeterStore:
    """The meters of one partition or file. Rows and pages that are not in use are zero."""

    def __init__(self) -> None:
        self.ids: list[str] = []  # by row
        self.meters: Records = np.zeros(0, METER)
        self.pages: Records = np.zeros(0, PAGE)
        self._used_pages = np.zeros(1, np.int64)
        self._rows: dict[str, int] = {}
        self._free_rows: set[int] = set()
        self._last_lookup = _NO_LOOKUP

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def used_rows(self) -> Ints:
        return np.delete(np.arange(len(self.ids)), list(self._free_rows))

    @property
    def page_count(self) -> int:
        return int(self._used_pages[0])

    @property
    def pool(self) -> PagePool:
        """The pages for a kernel. It is good until more are reserved."""
        return PagePool(self.pages.view(SLOT), self.pages.view(RAW_READING), self._used_pages)

    def meter(self, row: int) -> MeterState:
        """Return a view of one meter, for Python code."""
        return cast(MeterState, self.meters.view(np.recarray)[row])

    def row(self, meter_id: str) -> int | None:
        """Return the meter's row. Unlike `find`, this may be called from another thread."""
        return self._rows.get(meter_id)

    def find(self, meter_ids: Sequence[str]) -> Ints:
        """Return the row of each meter, or NO_ROW for one that is not here."""
        if meter_ids is not self._last_lookup.meter_ids:  # All batches of a file share one list of ids.
            rows = np.fromiter(map(self._rows.get, meter_ids, repeat(NO_ROW)), np.int32, len(meter_ids))
            self._last_lookup = _Lookup(meter_ids, rows)
        return self._last_lookup.rows

    def rows_of(self, meter_ids: Sequence[str]) -> Ints:
        """Return the row of each meter, and add those that are new. The ids must differ."""
        rows = self.find(meter_ids)
        new = np.flatnonzero(rows == NO_ROW)
        if len(new):
            rows = rows.copy()
            rows[new] = self._take_rows(len(new))
            self.name(rows[new].tolist(), map(meter_ids.__getitem__, new.tolist()))
            self._last_lookup = _Lookup(meter_ids, rows)
        return rows

    def name(self, rows: Iterable[int], meter_ids: Iterable[str]) -> None:
        """Give each row its id, which may be FREE."""
        for row, meter_id in zip(rows, meter_ids, strict=True):
            if self._rows.get(self.ids[row]) == row:
                del self._rows[self.ids[row]]
            self.ids[row] = meter_id
            if meter_id == FREE:
                self._free_rows.add(row)
            else:
                self._free_rows.discard(row)
                self._rows[meter_id] = row
        self._last_lookup = _NO_LOOKUP

    def resize(self, row_count: int, page_count: int) -> None:
        """Set how many rows and pages are in use. Any that are cut off must be free and zero."""
        self._free_rows.difference_update(range(row_count, len(self.ids)))
        del self.ids[row_count:]
        self.ids += [FREE] * (row_count - len(self.ids))
        self.meters = _with_room(self.meters, row_count)
        self._used_pages[0] = page_count
        self.reserve_pages(page_count)

    def reserve_pages(self, count: int) -> None:
        self.pages = _with_room(self.pages, count)

    def drop_pages_from(self, count: int) -> None:
        """Give the memory of the pages from this one on back to the system. They must be free and zero."""
        self._used_pages[0] = count
        self.pages = _with_room(self.pages[:count], count + 1)

    def pages_of(self, rows: Ints) -> Ints:
        """Return the numbers of these meters' pages: row by row, and in each row span by span."""
        spans = page_spans(self.meters)[rows].ravel()
        counts = spans["count"]
        places = counts.cumsum() - counts  # of each span's first page, in the result
        pages: Ints = np.repeat(spans["first"] - places, counts) + np.arange(counts.sum())
        return pages

    def erase(self, rows: Ints) -> None:
        """Forget these meters."""
        self.pages[self.pages_of(rows)] = 0
        words(self.meters)[rows] = 0
        self.name(rows.tolist(), [FREE] * len(rows))

    def _take_rows(self, count: int) -> list[int]:
        """Return rows for new meters: first those of expired meters, and then more at the end."""
        reused = [self._free_rows.pop() for _ in range(min(count, len(self._free_rows)))]
        added = range(len(self.ids), len(self.ids) + count - len(reused))
        self.resize(added.stop, self.page_count)
        return [*reused, *added]


def point_at_pages(meters: Records, first_page: int) -> int:
    """Give the meters consecutive pages from this one on, in the order of `pages_of`. Return how many they have."""
    spans = page_spans(meters)
    counts = spans["count"]
    spans["first"] = first_page + counts.cumsum().reshape(counts.shape) - counts
    return int(counts.sum())


def page_spans(meters: Records) -> Records:
    """Return a view of each meter's spans of pages, with a column for each field of `Pages`."""
    pages: Records = meters["pages"]
    return pages[:, np.newaxis].view(pages.dtype["ring"])


def words(table: Records) -> Ints:
    """Return a view of a table as 32-bit words, with a row for each record."""
    return table.view("<u4").reshape(len(table), table.itemsize // 4)


def _with_room(table: Records, count: int) -> Records:
    if count <= len(table):
        return table
    # An anonymous mapping takes memory only where it is written, so the spare room is free.
    grown = np.frombuffer(mmap.mmap(-1, 2 * count * table.itemsize, access=mmap.ACCESS_COPY), np.uint8)
    grown[: table.nbytes] = table.view(np.uint8)
    return grown.view(table.dtype)
