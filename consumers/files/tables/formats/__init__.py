"""CSV, workbooks, Parquet, JSON Lines and tables in memory, all as batches of named columns."""

from metercast.consumers.files.tables.formats.memory import MemoryTable
from metercast.consumers.files.tables.formats.opening import (
    BINARY_SUFFIXES,
    is_plain_text,
    open_keyed_tables,
    open_tables,
)
from metercast.consumers.files.tables.formats.streams import text_of
from metercast.consumers.files.tables.formats.table import Table

__all__ = ["BINARY_SUFFIXES", "MemoryTable", "Table", "is_plain_text", "open_keyed_tables", "open_tables", "text_of"]
