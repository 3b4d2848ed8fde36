"""Meters apart from any store, for moving them between partitions, groups and files."""

from collections.abc import Iterable, Iterator

import numpy as np

from metercast.stream.arrays import Ints
from metercast.stream.meters.layout import METER
from metercast.stream.meters.store import PAGE, PAGE_SPANS, MeterStore, words
from metercast.stream.state.records import FORMAT, Meaning, Versioned

PARCEL_METERS = 2048


class Manifest(Versioned):
    """Of an export."""

    topic: str
    meaning: Meaning
    offsets: list[int | None]  # by partition
    hash: str | None  # that explains where the meters lay


class Parcel(Versioned):
    ids: list[str]
    meters: bytes
    pages: bytes  # in the order of `MeterStore.pages_of`


def parcels(store: MeterStore, rows: Ints) -> Iterator[Parcel]:
    for first in range(0, len(rows), PARCEL_METERS):
        some = rows[first : first + PARCEL_METERS]
        meters = words(store.meters)[some]
        pages = words(store.pages)[store.pages_of(some)]
        yield Parcel(FORMAT, [store.ids[row] for row in some.tolist()], meters.tobytes(), pages.tobytes())


def unpacked(some: Iterable[Parcel]) -> MeterStore:
    """Raises ValueError if the parcels contradict themselves."""
    store = MeterStore()
    for parcel in some:
        meters = np.frombuffer(bytearray(parcel.meters), METER)
        pages = np.frombuffer(parcel.pages, PAGE)
        counts = np.stack([meters[count] for _, count in PAGE_SPANS], 1)
        if len(meters) != len(set(parcel.ids)) or counts.sum() != len(pages) or (store.find(parcel.ids) >= 0).any():
            raise ValueError("a meter is incomplete, or there twice")
        firsts = store.page_count + counts.cumsum().reshape(counts.shape) - counts
        for (first, _), column in zip(PAGE_SPANS, firsts.T, strict=True):
            meters[first] = column
        rows = store.rows_of(parcel.ids)
        first_page = store.page_count
        store.resize(len(store.ids), first_page + len(pages))
        words(store.meters)[rows] = words(meters)
        store.pages[first_page : store.page_count] = pages
    return store
