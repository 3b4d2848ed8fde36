"""Closing the holes that meters leave among a store's pages as they outgrow them, slow down or are erased.

The pages after the first hole slide down, a slice at a time so that no transaction is large. The free pages at the end
are then dropped.
"""

from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Ints
from metercast.stream.meters.store import MeterStore, page_spans

SLICE_PAGES = 50_000  # 4 MB
MOST_FREE_SHARE = 0.25  # Fewer free pages are not worth moving all the others for.
FEWEST_FREE_PAGES = 1000


class Slide(NamedTuple):
    """Spans that are to lie one after the other in `target`. With none, every page from `target` on is free."""

    rows: Ints
    columns: Ints  # of `page_spans`
    target: range


def next_slide(store: MeterStore) -> Slide | None:
    """Plan the next step of compaction, or return None if few pages are free."""
    spans = page_spans(store.meters[: len(store.ids)])
    free_pages = store.page_count - int(spans["count"].sum())
    if free_pages < max(MOST_FREE_SHARE * store.page_count, FEWEST_FREE_PAGES):
        return None
    rows, columns = np.nonzero(spans["count"])
    order = spans["first"][rows, columns].argsort()
    in_use = spans[rows[order], columns[order]]
    bounds = np.append(0, in_use["count"].cumsum())  # of the spans, once there are no holes
    first = np.count_nonzero(in_use["first"] == bounds[:-1])
    end = min(int(bounds.searchsorted(bounds[first] + SLICE_PAGES)), len(in_use))
    moved = order[first:end]
    return Slide(rows[moved], columns[moved], range(bounds[first], bounds[end]))


def apply_slide(store: MeterStore, slide: Slide) -> None:
    if not len(slide.rows):
        store.drop_pages_from(slide.target.start)
        return
    spans = page_spans(store.meters)
    moved = spans[slide.rows, slide.columns]
    firsts = slide.target.start + moved["count"].cumsum() - moved["count"]
    targets = np.arange(slide.target.start, slide.target.stop)
    sources = targets + np.repeat(moved["first"] - firsts, moved["count"])
    content = store.pages[sources]
    store.pages[sources] = 0
    store.pages[targets] = content
    spans["first"][slide.rows, slide.columns] = firsts


def compact(store: MeterStore) -> None:
    """Compact a store that no transaction guards, all at once."""
    while slide := next_slide(store):
        apply_slide(store, slide)
