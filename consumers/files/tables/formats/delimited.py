"""CSV and its relatives."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from metercast.consumers.files.sources import Source
from metercast.consumers.files.tables.formats.streams import explained, text_of
from metercast.consumers.files.tables.formats.table import Table
from metercast.consumers.files.tables.header import SAMPLE_ROWS, Row, dated_rows
from metercast.consumers.files.tables.stamps import looks_like_date
from metercast.stream.errors import InputError

BLOCK_BYTES = 8 << 20
BLOCK_BYTES_PER_COLUMN = 1000  # A block must hold a whole line, however wide the table is.
SAMPLE_CHARACTERS = 4 << 20
DELIMITERS = "\t;|,"  # The comma comes last, since it may also be a decimal one.


class DelimitedTable(Table):
    def __init__(self, source: Source, encoding: str, known_name: str | None) -> None:
        super().__init__(str(source), source.name.stem)
        self._source = source
        self._encoding = encoding
        self._skipped_lines: list[int] = []
        self.delimiter, first_rows = _split_by_likeliest_delimiter(first_lines(source, encoding))
        self.kind = f"text separated by {self.delimiter!r}"
        self._find_header_and_sample(first_rows, known_name)

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Yield every column as text, and a row for every line, so that a bad value can be named with its line."""
        if not self.sample:
            return
        self._skipped_lines = []
        names = [str(place) for place in range(len(self.header.names))]
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=max(BLOCK_BYTES, BLOCK_BYTES_PER_COLUMN * len(names)),
            skip_rows=self.header.first_line,
            column_names=names,
            encoding=self._encoding,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter, ignore_empty_lines=False, invalid_row_handler=self._judge_row_of_other_width
        )
        wanted = [str(place) for place in dict.fromkeys(places)]
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted)
        lines_read = self.header.first_line
        with explained(self._source), self._source.open() as stream:
            counter = _LineCounter(stream)
            for batch in pyarrow.csv.open_csv(counter, reading, parsing, converting):
                lines_read += len(batch)
                yield [batch[str(place)] for place in places]
        if counter.lines > lines_read + len(self._skipped_lines):
            self._check_cells_of_several_lines()

    def locate(self, row: int) -> str:
        line = self.header.first_line + row + 1
        for skipped in self._skipped_lines:
            if skipped <= line:
                line += 1
        return f"{self.label}, line {line}"

    def _check_cells_of_several_lines(self) -> None:
        """Refuse a quote that is left open. Arrow takes all the rows up to the next quote for a part of that cell."""
        line = 1
        with text_of(self._source, self._encoding) as text:
            reader = csv.reader(text, delimiter=self.delimiter)
            with suppress(csv.Error):  # It says that the cell is longer than any note.
                for cells in reader:
                    if any(self._is_data(further) for cell in cells for further in cell.splitlines()[1:]):
                        break
                    line = reader.line_num + 1
                else:
                    return
        raise InputError(f"{self.label}, line {line}: a quote is not closed, and hides the rows below")

    def _is_data(self, line: str) -> bool:
        cells = line.split(self.delimiter)
        return len(cells) >= len(self.header.names) and any(looks_like_date(cell.strip(' "')) for cell in cells)

    def _judge_row_of_other_width(self, row: pyarrow.csv.InvalidRow) -> str:
        """Skip a note or a total. A row that has a date, or begins as the data does, is damaged data."""
        cells = [cell.strip(' "') for cell in row.text.split(self.delimiter)]
        begins_as_data = cells[0] != "" and cells[0] == self.sample[0][0]
        if begins_as_data or any(map(looks_like_date, cells)):
            return "error"
        self._skipped_lines.append(row.number)
        return "skip"


class _LineCounter(io.RawIOBase):
    """A stream that counts the lines that pass through it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._line_ends = 0
        self._is_within_line = False

    @property
    def lines(self) -> int:
        return self._line_ends + self._is_within_line

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        block = self._stream.read(size)
        if block:
            self._line_ends += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            self._is_within_line = not block.rstrip(b"\0").endswith(b"\n")  # UTF-16 ends a line with a zero.
        return block


def first_lines(source: Source, encoding: str) -> list[str]:
    with text_of(source, encoding) as text:
        beginning = text.read(SAMPLE_CHARACTERS)
    if "\0" in beginning:
        raise InputError(f"{source}: this is not {encoding} text; name its encoding with --encoding")
    lines = beginning.split("\n")
    if len(beginning) == SAMPLE_CHARACTERS and len(lines) > 1:
        lines.pop()  # It is cut short.
    return lines[:SAMPLE_ROWS]


def _split_by_likeliest_delimiter(lines: list[str]) -> tuple[str, list[Row]]:
    """Choose the delimiter that sets the most dates apart, or else the commonest one."""
    splits = {delimiter: [cells_of(line, delimiter) for line in lines] for delimiter in DELIMITERS}
    scores = {delimiter: dated_rows(rows) for delimiter, rows in splits.items()}
    if not any(scores.values()):
        scores = {delimiter: "".join(lines).count(delimiter) for delimiter in DELIMITERS}
    best = max(DELIMITERS, key=scores.__getitem__)
    return best, splits[best]


def cells_of(line: str, delimiter: str) -> Row:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
