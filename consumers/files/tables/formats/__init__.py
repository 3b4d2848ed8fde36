"""CSV, workbooks, Parquet, JSON Lines and tables in memory, all as batches of named columns."""

from metercast.consumers.files.tables.formats.opening import BINARY_SUFFIXES, open_tables
from metercast.consumers.files.tables.formats.streams import text_of
from metercast.consumers.files.tables.formats.table import Table

__all__ = ["BINARY_SUFFIXES", "Table", "open_tables", "text_of"]
