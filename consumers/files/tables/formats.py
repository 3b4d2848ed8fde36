"""CSV, spreadsheets, Parquet and JSON Lines, all as batches of named columns."""

import csv
import io
import shutil
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import date, timedelta
from itertools import islice
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from metercast.consumers.files.sources import Source
from metercast.consumers.files.tables.header import SAMPLE_ROWS, Header, Row, dated_rows, filled, find_header
from metercast.consumers.files.tables.stamps import looks_like_date
from metercast.consumers.messages.schema import Reading
from metercast.stream.errors import InputError
from metercast.stream.readings import KINDS

BLOCK_BYTES = 8 << 20
BLOCK_CELLS = 1 << 20
SAMPLE_CHARACTERS = 4 << 20
MOST_SHEET_BYTES = 100 << 20  # a workbook is read whole, and Excel's million rows take half of this
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
BINARY = PARQUET + WORKBOOKS
DELIMITERS = "\t;|,"  # in order of preference, since a comma may also be a decimal one


class Table(ABC):
    """Rows are counted from 0, at the first after the header."""

    kind: str
    delimiter = sheet = ""
    header: Header
    sample: Sequence[Row]  # the first rows that are not blank, as text, each as wide as the header

    def __init__(self, source: Source) -> None:
        self.source = source
        self.label = str(source)

    @abstractmethod
    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        """The columns at these places."""

    def locate(self, row: int) -> str:
        return f"{self.label}, row {self.header.first_line + row + 1}"

    def may_have_decimal_commas(self, places: Sequence[int]) -> bool:
        """If so, 1.234 may well be a whole number."""
        return self.delimiter not in ("", ",") or any("," in row[place] for row in self.sample for place in places)

    def _take(self, rows: Sequence[Row], known_name: str | None) -> None:
        if not any(map(filled, rows)):
            raise InputError(f"{self.label}: the file is empty")
        header = find_header(rows, known_name)
        body = [row for row in rows[header.first_line :] if filled(row)]
        width = Counter(map(len, body)).most_common(1)[0][0] if body else len(header.names)
        if any(filled(row[len(header.names) :]) for row in body[:1]):
            counts = f"{len(body[0])} cells, and the header {len(header.names)}"
            raise InputError(f"{self.label}: the rows have {counts}; a decimal comma needs quotes or semicolons")
        self.header = header._replace(names=[*header.names, *[""] * width][:width])
        self.sample = [row for row in body if len(row) == width]


def open_tables(source: Source, encoding: str, known_name: str | None = None) -> list[Table]:
    """`known_name` is that of some column, if one is known."""
    with explained(source):
        if (suffix := source.name.suffix.lower()) in PARQUET:
            return [_Parquet(source)]
        if suffix in WORKBOOKS:
            return _sheets(source, known_name)
        if suffix in (".jsonl", ".ndjson", ".json"):
            return [_JsonLines(source, encoding)]
        return [_Csv(source, encoding, known_name)]


@contextmanager
def explained(source: Source) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, UnicodeError, csv.Error) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(f"{source}: the text is in another encoding; name it with --encoding") from None
        raise InputError(f"{source}: {str(error).splitlines()[0].replace('Row #', 'line ')}") from None


@contextmanager
def text_of(source: Source, encoding: str) -> Iterator[IO[str]]:
    with explained(source), source.open() as stream:
        yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding)


@contextmanager
def _seekable(source: Source) -> Iterator[IO[bytes]]:
    with explained(source), source.open() as stream, TemporaryFile() as unpacked:
        if source.is_packed:
            shutil.copyfileobj(stream, unpacked)
            unpacked.seek(0)
        yield unpacked if source.is_packed else stream


class _Csv(Table):
    def __init__(self, source: Source, encoding: str, known_name: str | None) -> None:
        super().__init__(source)
        self._encoding = encoding
        self._skipped = list[int]()
        with text_of(source, encoding) as text:
            lines = (start := text.read(SAMPLE_CHARACTERS)).split("\n")
        if "\0" in start:
            raise InputError(f"{source}: this is not {encoding} text; name its encoding with --encoding")
        lines = lines[: -1 if len(start) == SAMPLE_CHARACTERS and len(lines) > 1 else None][:SAMPLE_ROWS]
        splits = {
            delimiter: [[cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])] for line in lines]
            for delimiter in DELIMITERS
        }
        scores = {name: dated_rows(rows) for name, rows in splits.items()}
        self.delimiter = max(DELIMITERS, key=scores.__getitem__ if any(scores.values()) else "".join(lines).count)
        self.kind = f"text separated by {self.delimiter!r}"
        self._take(splits[self.delimiter], known_name)

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Every column as text, and a row for every line, so that a bad value can be named with its line."""
        if not self.sample:
            return
        self._skipped = []
        names = list(map(str, range(len(self.header.names))))
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=max(BLOCK_BYTES, 1000 * len(names)),
            skip_rows=self.header.first_line,
            column_names=names,
            encoding=self._encoding,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.delimiter, ignore_empty_lines=False, invalid_row_handler=self._odd_row
        )
        wanted = list(map(str, dict.fromkeys(places)))
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted)
        with explained(self.source), self.source.open() as stream:
            for batch in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                yield [batch[str(place)] for place in places]

    def locate(self, row: int) -> str:
        line = self.header.first_line + row + 1
        for skipped in self._skipped:
            line += skipped <= line
        return f"{self.label}, line {line}"

    def _odd_row(self, row: pyarrow.csv.InvalidRow) -> str:
        """One of another width is a note or a total if it has no date."""
        cells = [cell.strip(' "') for cell in row.text.split(self.delimiter)]
        if any(map(looks_like_date, cells)) or (self.sample and cells[0] == self.sample[0][0] != ""):
            return "error"
        self._skipped.append(row.number)
        return "skip"


class _Parquet(Table):
    kind = "Parquet"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        with _seekable(source) as stream, pyarrow.parquet.ParquetFile(stream, pre_buffer=False) as file:
            self.header = Header(file.schema_arrow.names, 0, 0)
            self.sample = [row for batch in islice(file.iter_batches(SAMPLE_ROWS), 1) for row in _rows_of(batch)]

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self.header.names[place] for place in places]
        with _seekable(self.source) as stream, pyarrow.parquet.ParquetFile(stream, pre_buffer=False) as file:
            for batch in file.iter_batches(max(BLOCK_CELLS // len(names), 16), columns=list(dict.fromkeys(names))):
                yield [batch[name] for name in names]


def _rows_of(batch: pa.RecordBatch) -> Iterator[Row]:
    def texts(column: pa.Array) -> list[str]:
        is_plain = not pa.types.is_nested(column.type) and not pa.types.is_binary(column.type)
        return column.cast(pa.string()).fill_null("").to_pylist() if is_plain else [""] * len(column)

    return zip(*map(texts, batch.columns), strict=True)


class _Sheet(Table):
    kind = "a spreadsheet"

    def __init__(self, source: Source, rows: list[list[Any]], known_name: str | None) -> None:
        super().__init__(source)
        self._rows = rows
        self._take([list(map(_cell_text, row)) for row in rows[:SAMPLE_ROWS]], known_name)

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        rows = self._rows[self.header.first_line :]
        yield [pa.array([_cell_text(row[place]) for row in rows], pa.string()) for place in places]


def _sheets(source: Source, known_name: str | None) -> list[Table]:
    """Those with a table of dates, else the first with anything."""
    from python_calamine import CalamineError, CalamineWorkbook

    with _seekable(source) as stream:
        if stream.seek(0, io.SEEK_END) > MOST_SHEET_BYTES:
            raise InputError(f"{source}: a workbook may have up to {MOST_SHEET_BYTES >> 20} MB; save it as CSV")
        stream.seek(0)
        try:
            book = CalamineWorkbook.from_filelike(stream)
            sheets = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
        except CalamineError as error:
            raise InputError(f"{source}: the workbook cannot be read: {error}") from None
    starts = {name: [list(map(_cell_text, row)) for row in rows[:SAMPLE_ROWS]] for name, rows in sheets.items()}
    dated = {name: dated_rows(rows) for name, rows in starts.items()}
    names = [name for name in sheets if dated[name] > max(dated.values()) / 10] or [
        max(sheets, key=lambda n: len(sheets[n]))
    ]
    tables: list[Table] = [_Sheet(source, sheets[name], known_name) for name in names]
    for name, table in zip(names, tables, strict=True):
        table.sheet = name
        table.label += f", sheet {name!r}" * (len(sheets) > 1)
    return tables


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, timedelta):  # as 24:00 is
        return "{}:{:02}".format(*divmod(round(value.total_seconds() / 60), 60))
    if isinstance(value, date) and str(value).removesuffix(" 00:00:00") in ("1899-12-31", "1900-01-01"):
        return "24:00"  # which Excel keeps as its first day
    return "" if value is None else str(value).strip()


class _JsonLines(Table):
    """A nested field is the column `outer.inner`."""

    kind = "JSON Lines"

    def __init__(self, source: Source, encoding: str) -> None:
        super().__init__(source)
        self._encoding = encoding
        records = [record for record in islice(self._records(), SAMPLE_ROWS) if record]
        if not records:
            raise InputError(f"{source}: the file is empty")
        names = list(dict.fromkeys(name for record in records for name in record))
        if "meter_id" in names and set(KINDS) & set(names):  # a plain reading leaves out what it does not have
            names = list(dict.fromkeys([*names, *Reading.__struct_fields__]))
        self.header = Header(names, 0, 0)
        self.sample = [[_cell_text(record.get(name)) for name in names] for record in records]

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self.header.names[place] for place in places]
        records = self._records()
        while block := list(islice(records, BLOCK_CELLS // 16)):
            yield [pa.array([_cell_text(record.get(name)) for record in block], pa.string()) for name in names]

    def locate(self, row: int) -> str:
        return f"{self.label}, line {row + 1}"

    def _records(self) -> Iterator[dict[str, object]]:
        decode = msgspec.json.Decoder(dict[str, Any]).decode
        with text_of(self.source, self._encoding) as text:
            for number, line in enumerate(text):
                try:
                    yield _flat(decode(line)) if line.strip() else {}
                except (msgspec.DecodeError, RecursionError) as error:
                    raise InputError(f"{self.locate(number)}: each line must be one JSON object: {error}") from None


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, object]:
    if not prefix and dict not in map(type, record.values()):
        return record
    flat: dict[str, object] = {}
    for name, value in record.items():
        flat |= _flat(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat
