"""Choosing a file's format by the end of its name."""

from metercast.consumers.files.sources import Source
from metercast.consumers.files.tables.formats.delimited import DelimitedTable
from metercast.consumers.files.tables.formats.json_lines import JsonLinesTable
from metercast.consumers.files.tables.formats.keyed import KeyedTable
from metercast.consumers.files.tables.formats.parquet import ParquetTable
from metercast.consumers.files.tables.formats.streams import explained
from metercast.consumers.files.tables.formats.table import Table
from metercast.consumers.files.tables.formats.workbooks import keyed_sheets_of, sheets_of

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
BINARY_SUFFIXES = PARQUET_SUFFIXES + WORKBOOK_SUFFIXES


def open_tables(source: Source, encoding: str, known_name: str | None = None) -> list[Table]:
    """Return a file's tables of readings. The name of any one column, if it is known, helps to find the header."""
    suffix = source.name.suffix.lower()
    with explained(source):
        if suffix in PARQUET_SUFFIXES:
            return [ParquetTable(source)]
        if suffix in WORKBOOK_SUFFIXES:
            return sheets_of(source, known_name)
        if suffix in JSON_SUFFIXES:
            return [JsonLinesTable(source, encoding)]
        return [DelimitedTable(source, encoding, known_name)]


def open_keyed_tables(source: Source, encoding: str, key: str) -> list[Table]:
    """Return a file's tables of something other than readings. They are known by a column of this name."""
    suffix = source.name.suffix.lower()
    with explained(source):
        if suffix in PARQUET_SUFFIXES:
            return [ParquetTable(source)]
        if suffix in WORKBOOK_SUFFIXES:
            return keyed_sheets_of(source, key)
        if suffix in JSON_SUFFIXES:
            return [JsonLinesTable(source, encoding, searched_lines=None)]
        return [KeyedTable(source, encoding, key)]


def is_plain_text(source: Source) -> bool:
    """True if the file's start would pass for the whole. The other formats show where they are cut short."""
    return not source.is_packed and source.name.suffix.lower() not in BINARY_SUFFIXES
