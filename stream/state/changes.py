"""What one transaction does to a store: the 32-bit words that it changed, and the means to take them back.

Words say what changed and not why, so they restore the same state under any later model or cleaning rule.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Ints
from metercast.stream.jit import kernel
from metercast.stream.meters.store import FREE, MeterStore, words


class Difference(NamedTuple):
    places: Ints  # counted in words from the table's start
    values: Ints


class Changes:
    """Remembers some meters as they are now, and adds those that are new. Nothing else in the store may change."""

    def __init__(self, store: MeterStore, meter_ids: Sequence[str]) -> None:
        self.store = store
        self._row_count = len(store.ids)
        self._page_count = store.page_count
        is_new = store.find(meter_ids) < 0
        self.rows = store.rows_of(meter_ids)
        self._old_ids = dict.fromkeys(self.rows[is_new].tolist(), FREE)
        self._rows = np.sort(self.rows)  # so that the steps from word to word are short
        self._pages = store.pages_of(self._rows)
        self._meter_words = words(store.meters).take(self._rows, 0)
        self._page_words = words(store.pages).take(self._pages, 0)

    def erase(self, rows: Ints) -> None:
        self._old_ids = {row: self.store.ids[row] for row in rows.tolist()} | self._old_ids
        self.store.erase(rows)

    @property
    def renamed_rows(self) -> list[int]:
        return list(self._old_ids)

    def differences(self) -> tuple[Difference, Difference]:
        """Of the meters and of the pages."""
        pages = words(self.store.pages)
        new_words = self._new_page_words().ravel()
        old = _difference(pages, self._pages, self._page_words)
        new = np.flatnonzero(new_words)
        places = np.concatenate([old.places, self._page_count * pages.shape[1] + new])
        meters = _difference(words(self.store.meters), self._rows, self._meter_words)
        return meters, Difference(places, np.concatenate([old.values, new_words[new]]))

    def undo(self) -> None:
        store = self.store
        words(store.meters)[self._rows] = self._meter_words
        words(store.pages)[self._pages] = self._page_words
        self._new_page_words()[:] = 0
        store.name(self._old_ids.keys(), self._old_ids.values())
        store.resize(self._row_count, self._page_count)

    def _new_page_words(self) -> Ints:
        return words(self.store.pages)[self._page_count : self.store.page_count]


def _difference(table: Ints, rows: Ints, before: Ints) -> Difference:
    places, values = np.empty(before.size, np.int64), np.empty(before.size, np.uint32)  # mostly never touched
    count = _compare(table, rows.astype(np.int64), before, places, values)
    return Difference(places[:count], values[:count])


@kernel
def _compare(table: Ints, rows: Ints, before: Ints, places: Ints, values: Ints) -> int:
    count = 0
    width = table.shape[1]
    for index, row in enumerate(rows):
        for column in range(width):
            if table[row, column] != before[index, column]:
                places[count] = row * width + column
                values[count] = table[row, column]
                count = count + 1
    return count
