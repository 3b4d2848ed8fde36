"""Parquet files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet

from metercast.consumers.files.sources import Source
from metercast.consumers.files.tables.formats.streams import seekable_bytes_of
from metercast.consumers.files.tables.formats.table import Table, rows_as_text, rows_per_block
from metercast.consumers.files.tables.header import SAMPLE_ROWS, Header


class ParquetTable(Table):
    kind = "Parquet"

    def __init__(self, source: Source) -> None:
        super().__init__(str(source), source.name.stem)
        self._source = source
        with self._opened() as file:
            self.header = Header(file.schema_arrow.names, 0, 0)
            first_batch = next(file.iter_batches(SAMPLE_ROWS), None)
            self.sample = [] if first_batch is None else rows_as_text(first_batch.columns)

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self.header.names[place] for place in places]
        with self._opened() as file:
            for batch in file.iter_batches(rows_per_block(len(names)), columns=list(dict.fromkeys(names))):
                yield [batch[name] for name in names]

    @contextmanager
    def _opened(self) -> Iterator[pyarrow.parquet.ParquetFile]:
        with seekable_bytes_of(self._source) as stream, pyarrow.parquet.ParquetFile(stream, pre_buffer=False) as file:
            yield file
