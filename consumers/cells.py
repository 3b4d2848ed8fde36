"""A table's cells into typed rows. Their stamps and values are still as the file gives them."""

import re
from bisect import bisect_left
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from consumers.columns import Columns, choose_columns
from consumers.settings import UNITS, FileSettings
from consumers.tables import Table
from stream.arrays import Floats, Ints, Records
from stream.calendar import HOUR
from stream.errors import InputError
from stream.readings import MAX_ID_LENGTH, READING

ROW = np.dtype([("reading", READING), ("line", "<u4"), ("file", "<u2"), ("is_local", "?"), ("is_power", "?")])

_MISSING = pa.array(["", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"])
_HAS_OFFSET = re.compile(r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$")


def read_rows(table: Table, settings: FileSettings, meter_codes: dict[str, int]) -> Iterator[Records]:
    """`meter_codes` numbers the meters of all files, and grows."""
    columns, first_line = choose_columns(table, settings), 0
    for batch in table.batches(columns.names):
        cells = _Cells(table, batch, first_line)
        first_line += len(batch)
        if len(cells.lines):
            yield _rows(cells, columns, settings, meter_codes)


def _rows(cells: "_Cells", columns: Columns, settings: FileSettings, meter_codes: dict[str, int]) -> Records:
    rows = np.zeros(len(cells.lines), ROW)
    readings = rows["reading"]
    rows["line"], readings["ends_message"] = cells.lines, True
    readings["start"], rows["is_local"] = cells.stamps(columns.times)
    if rows["is_local"][0] and settings.stamp_zone is None:
        raise cells.error(0, "the stamps have no UTC offset; name their zone with --timezone")

    values = np.array([cells.numbers(name) * UNITS[unit] for name, unit in columns.values.items()])
    readings["kwh"] = np.where(np.isnan(values).all(0), np.nan, np.nansum(values, 0))
    if len(kinds := {unit.endswith("W") for unit in columns.values.values()}) > 1:
        raise cells.error(0, "the value columns mix energy and power")
    rows["is_power"] = kinds.pop()

    # Files without a meter column are one meter each.
    meter_ids, codes = cells.ids(columns.meter) if columns.meter else ([cells.table.path.stem], np.zeros(1, int))
    readings["meter"] = np.array([meter_codes.setdefault(meter_id, len(meter_codes)) for meter_id in meter_ids])[codes]

    for field in ("temperature_c", "humidity_pct"):
        readings[field] = cells.numbers(columns.extras[field]).clip(-1e9, 1e9) if field in columns.extras else np.nan
    if name := columns.extras.get("estimated"):
        readings["estimated"] = cells.typed(name, pa.bool_(), "true or false").fill_null(False)
    readings["interval_s"] = settings.interval_s
    if name := columns.extras.get("interval_s"):
        intervals = np.nan_to_num(cells.numbers(name), nan=settings.interval_s)
        if len(wrong := np.flatnonzero((intervals < 0) | (intervals % 1 > 0) | (HOUR % intervals.clip(1) > 0))):
            raise cells.error(wrong[0], f"{name} is {intervals[wrong[0]]:g}, which does not divide an hour")
        readings["interval_s"] = intervals
    return rows


class _Cells:
    """The columns of one batch, with text trimmed and blank rows dropped."""

    def __init__(self, table: Table, batch: pa.RecordBatch, first_line: int) -> None:
        self.table, self._columns = table, {}
        filled = np.zeros(len(batch), bool)
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
                column = pc.ascii_trim_whitespace(column.cast(pa.string()).fill_null(""))
                filled |= pc.binary_length(column).to_numpy() > 0
            else:
                filled |= column.is_valid().to_numpy(zero_copy_only=False)
            self._columns[name] = column
        self.lines = first_line + np.flatnonzero(filled)
        if not filled.all():
            self._columns = {name: column.filter(filled) for name, column in self._columns.items()}

    def error(self, index: int, problem: str) -> InputError:
        return InputError(f"{self.table.locate(int(self.lines[index]))}: {problem}")

    def typed(self, name: str, wanted: pa.DataType, expected: str) -> pa.Array:
        column = self._columns[name]
        if column.type == pa.string():
            column = pc.if_else(pc.is_in(pc.ascii_lower(column), _MISSING), None, column)
        return self._cast(name, column, wanted, expected)

    def numbers(self, name: str) -> Floats:
        numbers: Floats = self.typed(name, pa.float64(), "a number such as 1234.5").to_numpy(zero_copy_only=False)
        return numbers

    def ids(self, name: str) -> tuple[list[str], Ints]:
        encoded = self._cast(name, self._columns[name], pa.string(), "an id").fill_null("").dictionary_encode()
        meter_ids, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        lengths = pc.utf8_length(encoded.dictionary).to_numpy()[codes]
        if len(wrong := np.flatnonzero((lengths == 0) | (lengths > MAX_ID_LENGTH))):
            raise self.error(wrong[0], f"{name} must have 1 to {MAX_ID_LENGTH} characters")
        return meter_ids, codes

    def stamps(self, names: list[str]) -> tuple[Ints, bool]:
        """Seconds since 1970, and whether they are on a local clock."""
        name, column = " and ".join(names), self._columns[names[0]]
        if len(names) > 1 or not pa.types.is_timestamp(column.type):
            parts = [self._cast(part, self._columns[part], pa.string(), "text").fill_null("") for part in names]
            texts = pc.binary_join_element_wise(*parts, " ") if len(parts) > 1 else parts[0]
            zone = "UTC" if _HAS_OFFSET.search(texts[0].as_py()) else None
            example = "2026-03-01T17:15:00Z" if zone else "2026-03-01 17:15:00"
            column = self._cast(name, texts, pa.timestamp("ns", zone), f"an ISO 8601 stamp such as {example}")
        if column.null_count:
            raise self.error(pc.index(column.is_null(), True).as_py(), f"{name} is empty")
        ticks = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[column.type.unit]
        return (column.cast(pa.int64()).to_numpy() + ticks // 2) // ticks, column.type.tz is None

    def _cast(self, name: str, column: pa.Array, wanted: pa.DataType, expected: str) -> pa.Array:
        def fails(part: pa.Array) -> bool:
            try:
                part.cast(wanted, safe=False)
            except pa.ArrowException:
                return True
            return False

        try:
            return column.cast(wanted, safe=False)
        except pa.ArrowException:
            # Arrow does not say which cell it was.
            index = bisect_left(range(len(column)), True, key=lambda last: fails(column[: last + 1]))
            raise self.error(index, f"{name} is {str(column[index])[:60]!r}, not {expected}") from None
