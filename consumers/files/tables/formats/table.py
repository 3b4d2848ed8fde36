"""What every format of table offers, and the helpers that the formats share."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import pyarrow as pa

from metercast.consumers.files.tables.header import Header, Row, filled, find_header
from metercast.stream.errors import InputError

BLOCK_CELLS = 1 << 20
FEWEST_BLOCK_ROWS = 16
_EXCELS_FIRST_DAYS = ("1899-12-31", "1900-01-01")


class Table(ABC):
    """A table's header, a sample of its rows, and its columns. Rows are counted from 0, at the first of the data."""

    kind: str  # the format, in words
    delimiter = ""  # of a text file
    sheet = ""  # of a workbook
    is_in_memory = False
    header: Header
    sample: Sequence[Row]  # the first rows that are not blank, as text, each as wide as the header

    def __init__(self, label: str, name: str) -> None:
        self.label = label  # how messages call the table
        self.name = name  # the id of its meter, if it has no column of ids

    @abstractmethod
    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Yield the columns at these places, some rows at a time."""

    def locate(self, row: int) -> str:
        """Say where a user finds a row."""
        return f"{self.label}, row {self.header.first_line + row + 1}"

    def may_have_decimal_commas(self, places: Sequence[int]) -> bool:
        """Tell whether these columns may have decimal commas. If so, 1.234 may well be a whole number."""
        return self.delimiter not in ("", ",") or any("," in row[place] for row in self.sample for place in places)

    def _find_header_and_sample(self, first_rows: Sequence[Row], known_name: str | None) -> None:
        if not any(map(filled, first_rows)):
            raise InputError(f"{self.label}: the file is empty")
        header = find_header(first_rows, known_name)
        body = [row for row in first_rows[header.first_line :] if filled(row)]
        if body and filled(body[0][len(header.names) :]):
            counts = f"{len(body[0])} cells, and the header {len(header.names)}"
            raise InputError(f"{self.label}: the rows have {counts}; a decimal comma needs quotes or semicolons")
        widths = Counter(map(len, body))
        usual_width = max(widths, key=widths.__getitem__, default=len(header.names))
        padding = [""] * (usual_width - len(header.names))
        self.header = header._replace(names=[*header.names[:usual_width], *padding])
        self.sample = [row for row in body if len(row) == usual_width]


def rows_per_block(column_count: int) -> int:
    return max(BLOCK_CELLS // column_count, FEWEST_BLOCK_ROWS)


def rows_as_text(columns: Sequence[pa.Array]) -> list[Row]:
    """Return the rows of typed columns. A cell that is null, nested or binary is empty."""

    def texts(column: pa.Array) -> list[str]:
        if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
            return [""] * len(column)
        return [text or "" for text in column.cast(pa.string()).to_pylist()]

    return list(zip(*map(texts, columns), strict=True))


def cell_text(value: object) -> str:
    """Return a cell's value as a text file would have it."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, timedelta):  # A workbook gives 24:00 as a length of time.
        hours, minutes = divmod(round(value.total_seconds() / 60), 60)
        return f"{hours}:{minutes:02}"
    if isinstance(value, date) and str(value).removesuffix(" 00:00:00") in _EXCELS_FIRST_DAYS:
        return "24:00"  # Excel keeps this time as its first day.
    return "" if value is None else str(value).strip()
