"""CSV that lists things by a known column, such as the meters table.

No date tells its rows from notes, as one does among readings. So a row that does not fit the header is refused.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice

import pyarrow as pa

from metercast.consumers.files.sources import Source
from metercast.consumers.files.tables.formats.delimited import DELIMITERS, cells_of, first_lines
from metercast.consumers.files.tables.formats.streams import text_of
from metercast.consumers.files.tables.formats.table import Table, rows_per_block
from metercast.consumers.files.tables.header import SAMPLE_ROWS, Header, Row, filled, lines_with_name
from metercast.stream.errors import InputError

TOTAL = re.compile(r"(grand |sub ?)?(totals?|totaal|totale|sum|summe|gesamt):?", re.IGNORECASE)
_NOTE = re.compile(r"#.*|`+|[^;,|\t]+ [^;,|\t]+")  # a comment, a code fence, or words that no other delimiter parts


class KeyedTable(Table):
    def __init__(self, source: Source, encoding: str, key: str) -> None:
        super().__init__(str(source), source.name.stem)
        self._source = source
        self._encoding = encoding
        lines = first_lines(source, encoding)
        if not any(map(str.strip, lines)):
            raise InputError(f"{source}: the file is empty")
        self.delimiter, self.header = _find_header(lines, key)
        self.kind = f"text separated by {self.delimiter!r}"
        self._named_width = _width_of(self.header.names)
        self.sample = list(islice(filter(filled, self._rows()), SAMPLE_ROWS))

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        rows = self._rows()
        while block := list(islice(rows, rows_per_block(len(self.header.names)))):
            yield [pa.array([row[place] for row in block], pa.string()) for place in places]

    def locate(self, row: int) -> str:
        return f"{self.label}, line {self.header.first_line + row + 1}"

    def _rows(self) -> Iterator[Row]:
        """Yield a row for every line below the header. That of a note, or of a cell's further lines, is blank."""
        blank = [""] * len(self.header.names)
        number = 0
        with text_of(self._source, self._encoding) as text:
            lines = islice(text, self.header.first_line, None)
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
            try:
                for cells in reader:
                    yield cells if len(cells) == len(blank) == self._named_width else self._fitted(cells, number)
                    yield from [blank] * (reader.line_num - number - 1)
                    number = reader.line_num
            except csv.Error as error:
                raise InputError(f"{self.locate(number)}: check this row's quotes: {error}") from None

    def _fitted(self, cells: list[str], number: int) -> Row:
        """Return the row with a cell for each of the header's, or refuse it."""
        width = len(self.header.names)
        first = cells[0].strip() if cells else ""
        if not _width_of(cells) or TOTAL.fullmatch(first) or (len(cells) == 1 and _NOTE.fullmatch(first)):
            return [""] * width
        if _width_of(cells) <= self._named_width <= len(cells):  # Only the empty cells at its end differ.
            return (cells + [""] * width)[:width]
        advice = "an empty cell needs its separator too"
        if len(cells) > self._named_width:
            advice = f"a cell that holds {self.delimiter!r} needs quotes"
        counts = f"the header has {self._named_width} cells, and this row {len(cells)}"
        raise InputError(f"{self.locate(number)}: {counts}; {advice}")


def _find_header(lines: list[str], key: str) -> tuple[str, Header]:
    """Return the delimiter and the header: the first line with the key, as it splits into the most cells."""
    splits = {delimiter: [cells_of(line, delimiter) for line in lines] for delimiter in DELIMITERS}
    named = [line for rows in splits.values() for line in lines_with_name(rows, key)]
    # Without the key, the first line stands in, so that a misspelling can be named.
    line = min(named or (line for line, text in enumerate(lines) if text.strip()))
    delimiter = max(reversed(DELIMITERS), key=lambda delimiter: len(splits[delimiter][line]))
    return delimiter, Header(list(splits[delimiter][line]), line, line + 1)


def _width_of(cells: Row) -> int:
    """Count the cells up to the last that is filled."""
    return max((place + 1 for place, cell in enumerate(cells) if cell.strip()), default=0)
