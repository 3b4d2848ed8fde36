"""Cutting a transaction's changes into patches, and a store into images of its blocks.

The sizes keep a record under Kafka's default limit of a megabyte, even if nothing in it compresses.
"""

import math
from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from metercast.stream.arrays import Records
from metercast.stream.meters.store import MeterStore, words
from metercast.stream.state.changes import Changes, Difference
from metercast.stream.state.records import Block, Content, Table, Words, WordsByTable

PATCH_WORDS = 24_000
PATCH_IDS = 256
# These three decide which rows a stored block's number stands for, so they are part of the format.
BLOCK_PAGES = 6144
MOST_BLOCK_METERS = 192
MOST_BLOCK_METER_BYTES = 720_000  # which leaves room for the ids and the layout


def patches(changes: Changes) -> Iterator[Content]:
    """Yield at least one patch, so that the offset is stored even if nothing changed."""
    named = changes.added_or_erased_rows
    row_groups = [named[first : first + PATCH_IDS] for first in range(0, len(named), PATCH_IDS)] or [[]]
    meter_pieces = _pieces(changes.meter_difference())
    page_pieces = _pieces(changes.page_difference())
    for some_rows, meter_words, page_words in zip_longest(row_groups, meter_pieces, page_pieces):
        rows = some_rows or []
        ids = [changes.store.ids[row] for row in rows]
        yield Content(rows, ids, WordsByTable(meter_words or Words(), page_words or Words()))


def _pieces(difference: Difference) -> Iterator[Words]:
    for first in range(0, len(difference.places), PATCH_WORDS):
        piece = slice(first, first + PATCH_WORDS)
        steps = np.diff(difference.places[piece], prepend=0)
        yield Words(difference.values[piece].tobytes(), steps.tobytes())


def meters_per_block(meter_bytes: int) -> int:
    return max(1, min(MOST_BLOCK_METERS, MOST_BLOCK_METER_BYTES // meter_bytes))


def blocks_of(store: MeterStore) -> list[Block]:
    block_counts = {
        Table.METERS: math.ceil(len(store.ids) / meters_per_block(store.meters.itemsize)),
        Table.PAGES: math.ceil(store.page_count / BLOCK_PAGES),
    }
    return [Block(table, number) for table, count in block_counts.items() for number in range(count)]


def image(store: MeterStore, block: Block) -> Content:
    """Return everything that the block holds now."""
    if block.table == Table.PAGES:
        pages = _rows_of(block, BLOCK_PAGES, store.page_count)
        return Content([], [], WordsByTable(Words(), _all_words(store.pages, pages)), block)
    rows = _rows_of(block, meters_per_block(store.meters.itemsize), len(store.ids))
    ids = store.ids[rows.start : rows.stop]
    return Content(list(rows), ids, WordsByTable(_all_words(store.meters, rows), Words()), block)


def _rows_of(block: Block, rows_per_block: int, row_count: int) -> range:
    first = block.number * rows_per_block
    return range(first, min(first + rows_per_block, row_count))


def _all_words(table: Records, rows: range) -> Words:
    cells = words(table)[rows.start : rows.stop]
    return Words(cells.tobytes(), first=rows.start * cells.shape[1])
