"""Reading state of format 1: a snapshot and then patches, each cut into parts keyed `KIND.NUMBER.PART.PARTS`."""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from metercast.stream.meters.layout import MAX_HELD, METER
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import READING
from metercast.stream.state.records import FORMAT, Meaning, Status, Versioned, Words, check_meaning, decode


def _until(dtype: np.dtype[np.void], last: str) -> list[tuple[str, object]]:
    names = dtype.names or ()
    return [(name, dtype[name]) for name in names[: names.index(last) + 1]]


# Format 2 added fields at the end of both records, and they start as zero.
_READING = np.dtype(_until(READING, "ends_message"))
_METER = np.dtype([("held", _READING, (MAX_HELD,)), *_until(METER, "bias")[1:]], align=True)


class Key(NamedTuple):
    number: int
    part: int
    parts: int
    kind: str

    @classmethod
    def decode(cls, key: bytes) -> "Key":
        kind, number, part, parts = key.decode().split(".")
        return cls(int(number), int(part), int(parts), kind)


class _Patch(Versioned):
    meaning: Meaning
    next_offset: int
    new_ids: list[str]
    page_count: int
    meters: Words
    pages: Words


def migrate(live: dict[Key, bytes], meaning: Meaning) -> tuple[MeterStore, Status] | None:
    """None if a record is missing."""
    groups = [list(keys) for _, keys in groupby(sorted(live), lambda key: key.number)]
    first = groups[0][0]
    last = groups[-1][0]
    is_whole = last.number - first.number + 1 == len(groups) and all(len(keys) == keys[0].parts for keys in groups)
    if first.kind != "snapshot" or not is_whole:
        return None
    store = MeterStore()
    meters = np.zeros(0, _METER)
    for keys in groups:
        patch = decode(b"".join(map(live.__getitem__, keys)), _Patch)
        check_meaning(patch.meaning, meaning)
        store.rows_of(patch.new_ids)
        store.resize(len(store), patch.page_count)
        if len(meters) < len(store):
            meters = np.concatenate([meters, np.zeros(len(store), _METER)], dtype=_METER)
        patch.meters.write(meters)
        patch.pages.write(store.pages)
    old = meters[: len(store)]
    new = store.meters[: len(store)]
    new["held"][list(_READING.names or ())] = old["held"]
    later = list(_METER.names or ())[1:]
    new[later] = old[later]
    return store, Status(FORMAT, patch.meaning, next_offset=patch.next_offset)
