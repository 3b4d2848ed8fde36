"""A table that a Python program holds."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from metercast.consumers.files.tables.formats.table import Table, rows_as_text, rows_per_block
from metercast.consumers.files.tables.header import SAMPLE_ROWS, Header

ONLY_METER = "meter"  # the id for a table without a column of ids


class MemoryTable(Table):
    kind = "a table in memory"

    def __init__(self, label: str, names: list[str], columns: Sequence[pa.Array | pa.ChunkedArray]) -> None:
        super().__init__(label, ONLY_METER)
        self._columns = columns
        self.row_count = len(columns[0]) if columns else 0
        self.header = Header(names, 0, 0)
        self.sample = rows_as_text([column[:SAMPLE_ROWS] for column in columns])
        self.is_converted = False  # It holds readings that were read before, so no unit or stamp rule applies again.

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        block_rows = rows_per_block(len(places))
        for first in range(0, self.row_count, block_rows):
            yield [_contiguous(self._columns[place].slice(first, block_rows)) for place in places]

    def locate(self, row: int) -> str:
        """Count from 0, as `iloc` does."""
        return f"{self.label}, row {row}"


def _contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
