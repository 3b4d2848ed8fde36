"""Meters apart from any store, for moving them between partitions, groups and files."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np

from metercast.stream.arrays import Ints, Records
from metercast.stream.meters.layout import METER
from metercast.stream.meters.store import NO_ROW, PAGE, MeterStore, point_at_pages, words
from metercast.stream.state.conversion import Conversion
from metercast.stream.state.description import RUNNING_LAYOUT
from metercast.stream.state.records import FORMAT, Described, StateSettings, Versioned, packed_layout

PARCEL_METERS = 2048


class Manifest(Versioned):
    """Where the meters of an export came from."""

    topic: str
    settings: StateSettings = msgspec.field(name="meaning")
    offsets: list[int | None]  # of the next reading, by partition
    hash: str | None  # the name of the one that explains in which partitions the meters lay
    topic_ids: frozenset[str] = frozenset()  # that the offsets belong to; two, if the topic had just been replaced


class Parcel(Described):
    """Some meters with their pages and their layout, so that it can be read alone."""

    ids: list[str]
    meters: bytes
    pages: bytes  # in the order of `MeterStore.pages_of`


def parcels(store: MeterStore, rows: Ints) -> Iterator[Parcel]:
    """Yield copies of the meters in these rows."""
    for first in range(0, len(rows), PARCEL_METERS):
        some_rows = rows[first : first + PARCEL_METERS]
        yield Parcel(
            format=FORMAT,
            ids=[store.ids[row] for row in some_rows.tolist()],
            meters=words(store.meters)[some_rows].tobytes(),
            pages=words(store.pages)[store.pages_of(some_rows)].tobytes(),
            layout=packed_layout(RUNNING_LAYOUT),
        )


def unpacked(packed: Iterable[Parcel]) -> MeterStore:
    """Return a store with the parcels' meters.

    Raise ValueError if the parcels contradict themselves, and InputError if a newer version's fields are in them.
    """
    store = MeterStore()
    for parcel in packed:
        meters = _meters_of(parcel)
        pages = np.frombuffer(parcel.pages, PAGE)
        first_page = store.page_count
        page_count = point_at_pages(meters, first_page)
        is_complete = len(meters) == len(parcel.ids) and page_count == len(pages)
        are_new = len(set(parcel.ids)) == len(parcel.ids) and (store.find(parcel.ids) == NO_ROW).all()
        if not (is_complete and are_new):
            raise ValueError("a meter is incomplete, or there twice")
        rows = store.rows_of(parcel.ids)
        store.resize(len(store.ids), first_page + page_count)
        words(store.meters)[rows] = words(meters)
        store.pages[first_page : store.page_count] = pages
    return store


def _meters_of(parcel: Parcel) -> Records:
    """Return a copy of the parcel's meters, in the running layout."""
    layout = parcel.stated_layout
    if layout is None:
        raise ValueError("a parcel does not describe its meters")
    if layout == RUNNING_LAYOUT:
        return np.frombuffer(bytearray(parcel.meters), METER)
    conversion = Conversion.between(layout, RUNNING_LAYOUT)
    stored = np.frombuffer(parcel.meters, layout.meter.opaque_type)
    return conversion.converted(stored, is_used=np.ones(len(stored), bool)).view(METER)
