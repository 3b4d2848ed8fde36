"""A table that a Python program holds."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from metercast.consumers.files.tables.formats.table import Table, rows_as_text, rows_per_block
from metercast.consumers.files.tables.header import SAMPLE_ROWS, Header, Row
from metercast.stream.errors import InputError

ONLY_METER = "meter"  # the id for a table without a column of ids


class MemoryTable(Table):
    kind = "a table in memory"
    is_in_memory = True

    def __init__(
        self, label: str, names: list[str], columns: Sequence[pa.Array | pa.ChunkedArray], note: Mapping[str, Any]
    ) -> None:
        super().__init__(label, ONLY_METER)
        self._columns = columns
        self.row_count = len(columns[0]) if columns else 0
        self.header = Header(names, 0, 0)
        self.note = note  # the keywords that `read` has converted it with; empty if it is not from there

    @property
    def shape(self) -> object:
        """What tables have in common whose columns mean the same."""
        return tuple(self.header.names), tuple(column.type for column in self._columns), self.note

    @cached_property
    def sample(self) -> Sequence[Row]:  # type: ignore[override]
        try:
            return rows_as_text([column[:SAMPLE_ROWS] for column in self._columns])
        except pa.ArrowException as error:
            raise InputError(f"{self.label}: the table cannot be read: {error}") from None

    def may_have_decimal_commas(self, places: Sequence[int]) -> bool:
        are_numbers = all(pa.types.is_primitive(self._columns[place].type) for place in places)
        return not are_numbers and super().may_have_decimal_commas(places)

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        block_rows = rows_per_block(len(places))
        for first in range(0, self.row_count, block_rows):
            yield [_contiguous(self._columns[place].slice(first, block_rows)) for place in places]

    def locate(self, row: int) -> str:
        """Count from 0, as `iloc` does."""
        return f"{self.label}, row {row}"


def _contiguous(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
