"""A record of the state topic. On the wire it is MessagePack, compressed with zstd."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import TypeAlias, TypeVar

import msgspec
import numpy as np
import zstandard

from metercast.stream.arrays import Records
from metercast.stream.errors import InputError
from metercast.stream.meters.store import MeterStore, words
from metercast.stream.state.changes import Changes, Difference

FORMAT = 2
# These keep a record under Kafka's default limit of a megabyte, even if nothing in it compresses.
BLOCK_ROWS = (192, 6144)  # of meters, and of pages
PATCH_WORDS = 24_000
PATCH_IDS = 256

Meaning: TypeAlias = dict[str, str | int]  # the settings under which the words mean what they do
Block: TypeAlias = tuple[int, int]  # 0 for the meters or 1 for the pages, and its number there


class Versioned(msgspec.Struct):
    format: int


Body = TypeVar("Body", bound=Versioned)


class Words(msgspec.Struct):
    values: bytes = b""  # little-endian uint32
    steps: bytes | None = None  # int64, from each changed word to the next; absent where the words are consecutive
    first: int = 0

    def write(self, table: Records) -> None:
        values = np.frombuffer(self.values, "<u4")
        places = slice(len(values)) if self.steps is None else np.frombuffer(self.steps, "<i8").cumsum()
        table.view("<u4")[self.first :][places] = values


class Content(msgspec.Struct):
    """A patch with some of a transaction's changes, or the image of a block."""

    rows: list[int]
    ids: list[str]
    tables: tuple[Words, Words]
    block: Block | None = None

    def write(self, store: MeterStore) -> None:
        store.name(self.rows, self.ids)
        for part, table in zip(self.tables, (store.meters, store.pages), strict=True):
            part.write(table)


class Status(Versioned):
    """The partition's, as of the end of the record's transaction."""

    meaning: Meaning
    row_count: int = 0
    page_count: int = 0
    next_offset: int | None = None  # of the first message that the state does not include
    moved_until: int = 0  # earlier messages may have been placed under another partition count
    needs_from: int = 0  # the oldest record that a restore needs
    deleted_until: int = 0  # earlier records have their tombstones


class Record(Versioned):
    status: Status
    content: Content


def patches(changes: Changes) -> Iterator[Content]:
    """At least one, so that the offset is stored even if nothing changed."""
    renamed = changes.renamed_rows
    names = [renamed[first : first + PATCH_IDS] for first in range(0, len(renamed) or 1, PATCH_IDS)]
    meters, pages = map(_pieces, changes.differences())
    for rows, some_meters, some_pages in zip_longest(names, meters, pages):
        ids = [changes.store.ids[row] for row in rows or []]
        yield Content(rows or [], ids, (some_meters or Words(), some_pages or Words()))


def _pieces(difference: Difference) -> Iterator[Words]:
    for first in range(0, len(difference.places), PATCH_WORDS):
        places, values = (column[first : first + PATCH_WORDS] for column in difference)
        yield Words(values.tobytes(), np.diff(places, prepend=0).tobytes())


def blocks_of(store: MeterStore) -> list[Block]:
    counts = len(store.ids), store.page_count
    return [(table, number) for table in range(2) for number in range(-(-counts[table] // BLOCK_ROWS[table]))]


def image(store: MeterStore, block: Block) -> Content:
    table, number = block
    rows = range((len(store.ids), store.page_count)[table])[number * BLOCK_ROWS[table] :][: BLOCK_ROWS[table]]
    cells = words((store.meters, store.pages)[table])[rows.start : rows.stop]
    part = Words(cells.tobytes(), first=rows.start * cells.shape[1])
    if table:
        return Content([], [], (Words(), part), block)
    return Content(list(rows), store.ids[rows.start : rows.stop], (part, Words()), block)


def encode(body: Versioned) -> bytes:
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(msgspec.msgpack.encode(body))


def decode(encoded: bytes, kind: type[Body]) -> Body:
    """Raises ValueError if the bytes are not such a body."""
    try:
        packed = zstandard.decompress(encoded)
    except zstandard.ZstdError as error:
        raise ValueError(error) from None
    if (version := msgspec.msgpack.decode(packed, type=Versioned).format) > FORMAT:
        raise InputError(f"the stored state has format {version} and this version reads {FORMAT}; upgrade metercast")
    return msgspec.msgpack.decode(packed, type=kind)


def check_meaning(stored: Meaning, wanted: Meaning) -> None:
    for setting, value in wanted.items():
        if stored[setting] != value:
            raise InputError(
                f"the stored state was made with {setting} {stored[setting]}, not {value}; "
                "change it back, or start afresh under a new kafka.group_id"
            )
