"""The stored form of a `MeterStore`: a snapshot, then for each transaction the 32-bit words that it changed.

A patch records what changed and not why, so it restores the same state under any later model or cleaning rule.
On the wire it is MessagePack, compressed with zstd.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
import zstandard

from stream.arrays import Ints, Records
from stream.errors import InputError
from stream.store import MeterStore

FORMAT = 1


class _Words(msgspec.Struct):
    values: bytes  # little-endian uint32
    steps: bytes | None = None  # int64, from each changed word to the next; absent in a snapshot


class _Header(msgspec.Struct):
    format: int


class Patch(_Header):
    meaning: dict[str, str | int]  # the settings under which the words mean what they do
    next_offset: int  # of the first message that the state does not include
    new_ids: list[str]
    page_count: int
    meters: _Words
    pages: _Words


def snapshot(store: MeterStore, meaning: dict[str, str | int], next_offset: int) -> bytes:
    meters, pages = _Words(store.meters[: len(store)].tobytes()), _Words(store.pages[: store.page_count].tobytes())
    return _encode(Patch(FORMAT, meaning, next_offset, store.ids, store.page_count, meters, pages))


class Changes:
    """Remembers some meters as they are now, to say later what has changed."""

    def __init__(self, store: MeterStore, meter_ids: Sequence[str]) -> None:
        self._store, self._old_count, self._old_pages = store, len(store), store.page_count
        self._rows = np.unique(store.rows_of(meter_ids))
        first, counts = store.meters["first_page"][self._rows], store.meters["page_count"][self._rows]
        self._pages = np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())
        self._meter_words, self._page_words = _words(store.meters)[self._rows], _words(store.pages)[self._pages]

    def patch(self, meaning: dict[str, str | int], next_offset: int) -> bytes:
        store = self._store
        new_pages = np.arange(self._old_pages, store.page_count)
        page_words = np.pad(self._page_words, [(0, len(new_pages)), (0, 0)])
        meters = _difference(store.meters, self._rows, self._meter_words)
        pages = _difference(store.pages, np.concatenate([self._pages, new_pages]), page_words)
        return _encode(
            Patch(FORMAT, meaning, next_offset, store.ids[self._old_count :], store.page_count, meters, pages)
        )


def apply_patch(store: MeterStore, encoded: bytes, meaning: dict[str, str | int]) -> int:
    """Returns the input offset that the store has then reached."""
    packed = zstandard.decompress(encoded)
    if (version := msgspec.msgpack.decode(packed, type=_Header).format) != FORMAT:
        raise InputError(f"the stored state has format {version} and this version reads {FORMAT}; upgrade metercast")
    patch = msgspec.msgpack.decode(packed, type=Patch)
    for setting, value in meaning.items():
        if patch.meaning[setting] != value:
            raise InputError(
                f"the stored state was made with {setting} {patch.meaning[setting]}, not {value}; "
                "change it back, or start afresh under a new kafka.group_id"
            )
    store.rows_of(patch.new_ids)
    store.reserve_pages(patch.page_count)
    store.page_count = patch.page_count
    for table, words in ((store.meters, patch.meters), (store.pages, patch.pages)):
        values = np.frombuffer(words.values, "<u4")
        places = slice(len(values)) if words.steps is None else np.frombuffer(words.steps, "<i8").cumsum()
        table.view("<u4")[places] = values
    return patch.next_offset


def _words(table: Records) -> Ints:
    return table.view("<u4").reshape(len(table), table.itemsize // 4)


def _difference(table: Records, rows: Ints, before: Ints) -> _Words:
    after = _words(table)[rows]
    changed = np.flatnonzero(after != before)
    row, column = np.divmod(changed, after.shape[1])
    places = rows[row].astype("<i8") * after.shape[1] + column
    return _Words(after.ravel()[changed].tobytes(), np.diff(places, prepend=0).tobytes())


def _encode(patch: Patch) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(patch), level=1)
