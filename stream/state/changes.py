"""What one transaction does to a store: the 32-bit words that it changed, and the means to take them back.

Words say what changed and not why, so they restore the same state under any later model or cleaning rule.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Ints
from metercast.stream.jit import kernel
from metercast.stream.meters.store import FREE, NO_ROW, MeterStore, words


class Difference(NamedTuple):
    """The words of a table that changed."""

    places: Ints  # counted in words from the table's start
    values: Ints


class Changes:
    """A copy of some meters as they are now. Until it is recorded or undone, nothing else in the store may change."""

    def __init__(self, store: MeterStore, meter_ids: Sequence[str], free_pages: range = range(0)) -> None:
        """Meters that the store lacks are added to it. They may be moved to any of `free_pages`."""
        self.store = store
        self._old_row_count = len(store.ids)
        self._old_page_count = store.page_count
        is_new = store.find(meter_ids) == NO_ROW
        self.rows = store.rows_of(meter_ids)
        self._old_ids = dict.fromkeys(self.rows[is_new].tolist(), FREE)  # by row, where the id has changed
        self._sorted_rows = np.sort(self.rows)  # so that the steps from word to word are short
        self._pages = store.pages_of(self._sorted_rows)
        if free_pages:
            self._pages = np.union1d(self._pages, free_pages)
        self._old_meter_words = words(store.meters).take(self._sorted_rows, 0)
        self._old_page_words = words(store.pages).take(self._pages, 0)

    def erase(self, rows: Ints) -> None:
        """Erase some of the copied meters from the store."""
        self._old_ids = {row: self.store.ids[row] for row in rows.tolist()} | self._old_ids
        self.store.erase(rows)

    @property
    def added_or_erased_rows(self) -> list[int]:
        """The rows whose meter was added or erased."""
        return list(self._old_ids)

    def meter_difference(self) -> Difference:
        return _difference(words(self.store.meters), self._sorted_rows, self._old_meter_words)

    def page_difference(self) -> Difference:
        pages = words(self.store.pages)
        in_old_pages = _difference(pages, self._pages, self._old_page_words)
        new_words = self._new_page_words().ravel()
        nonzero = np.flatnonzero(new_words)
        first_new_word = self._old_page_count * pages.shape[1]
        return Difference(
            places=np.concatenate([in_old_pages.places, first_new_word + nonzero]),
            values=np.concatenate([in_old_pages.values, new_words[nonzero]]),
        )

    def undo(self) -> None:
        """Put the store back as it was when the copy was made."""
        store = self.store
        words(store.meters)[self._sorted_rows] = self._old_meter_words
        words(store.pages)[self._pages] = self._old_page_words
        self._new_page_words()[:] = 0
        store.name(self._old_ids.keys(), self._old_ids.values())
        store.resize(self._old_row_count, self._old_page_count)

    def _new_page_words(self) -> Ints:
        return words(self.store.pages)[self._old_page_count : self.store.page_count]


def _difference(table: Ints, rows: Ints, before: Ints) -> Difference:
    # There is room for every word, but most of that memory is never touched.
    places = np.empty(before.size, np.int64)
    values = np.empty(before.size, np.uint32)
    count = _compare(table, rows.astype(np.int64), before, places, values)
    return Difference(places[:count], values[:count])


@kernel
def _compare(table: Ints, rows: Ints, before: Ints, places: Ints, values: Ints) -> int:
    """Write the place and value of each word of the rows that differs from `before`, and return their count."""
    count = 0
    width = table.shape[1]
    for index, row in enumerate(rows):
        for column in range(width):
            if table[row, column] != before[index, column]:
                places[count] = row * width + column
                values[count] = table[row, column]
                count += 1
    return count
