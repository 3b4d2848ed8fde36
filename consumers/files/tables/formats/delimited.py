"""CSV and its relatives."""

import csv
from collections.abc import Iterator, Sequence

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
        self.delimiter, first_rows = _split_by_likeliest_delimiter(_first_lines(source, encoding))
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
        with explained(self._source), self._source.open() as stream:
            for batch in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                yield [batch[str(place)] for place in places]

    def locate(self, row: int) -> str:
        line = self.header.first_line + row + 1
        for skipped in self._skipped_lines:
            if skipped <= line:
                line += 1
        return f"{self.label}, line {line}"

    def _judge_row_of_other_width(self, row: pyarrow.csv.InvalidRow) -> str:
        """Skip a note or a total. A row that has a date, or begins as the data does, is damaged data."""
        cells = [cell.strip(' "') for cell in row.text.split(self.delimiter)]
        begins_as_data = cells[0] != "" and cells[0] == self.sample[0][0]
        if begins_as_data or any(map(looks_like_date, cells)):
            return "error"
        self._skipped_lines.append(row.number)
        return "skip"


def _first_lines(source: Source, encoding: str) -> list[str]:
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
    splits = {delimiter: [_cells_of(line, delimiter) for line in lines] for delimiter in DELIMITERS}
    scores = {delimiter: dated_rows(rows) for delimiter, rows in splits.items()}
    if not any(scores.values()):
        scores = {delimiter: "".join(lines).count(delimiter) for delimiter in DELIMITERS}
    best = max(DELIMITERS, key=scores.__getitem__)
    return best, splits[best]


def _cells_of(line: str, delimiter: str) -> Row:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
