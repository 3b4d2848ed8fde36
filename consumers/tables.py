"""CSV and Parquet files as batches of columns."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from stream.errors import InputError

BLOCK_BYTES = 8 << 20
BLOCK_ROWS = 1 << 18
HEADER_CHARACTERS = 1 << 20


class Table(Protocol):
    path: Path
    names: list[str]

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]: ...
    def locate(self, row: int) -> str:
        """Where a user finds a row, which is counted from 0."""


def open_table(path: Path, encoding: str) -> Table:
    if not path.is_file():
        raise InputError(f"{path}: " + ("this is a folder; name the files in it" if path.is_dir() else "no such file"))
    if path.suffix.lower() in (".xlsx", ".xls", ".xml", ".zip", ".json", ".jsonl"):
        raise InputError(f"{path}: only CSV and Parquet files can be read; save it as CSV")
    with _explained(path):
        return _Parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _Csv(path, encoding)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, csv.Error) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(f"{path}: the text is in another encoding; name it with --encoding") from None
        raise InputError(f"{path}: {str(error).splitlines()[0].replace('Row #', 'line ')}") from None


class _Parquet:
    def __init__(self, path: Path) -> None:
        self.path, self.names = path, pyarrow.parquet.read_schema(path).names

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        with _explained(self.path), pyarrow.parquet.ParquetFile(self.path, pre_buffer=False) as file:
            yield from file.iter_batches(BLOCK_ROWS, columns=names)

    def locate(self, row: int) -> str:
        return f"{self.path}, row {row + 1}"


class _Csv:
    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self._encoding = path, encoding
        with io.TextIOWrapper(pa.input_stream(path), encoding) as text:
            header = text.readline(HEADER_CHARACTERS).removeprefix("\ufeff")
        if not header.strip():
            raise InputError(f"{path}, line 1: the first line must name the columns, and is empty")
        self._delimiter = max(",;\t|", key=header.count)
        self.names = [name.strip() for name in next(csv.reader([header], delimiter=self._delimiter))]

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Every column as text, and a row for every line, so that a bad value can be named with its line."""
        reading = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=BLOCK_BYTES, skip_rows=1, column_names=self.names, encoding=self._encoding
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._delimiter, ignore_empty_lines=False, invalid_row_handler=_skip_blank
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), include_columns=names)
        with _explained(self.path):
            yield from pyarrow.csv.open_csv(self.path, reading, parsing, converting)

    def locate(self, row: int) -> str:
        return f"{self.path}, line {row + 2}"


def _skip_blank(row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.strip(" \t,;|") else "skip"
