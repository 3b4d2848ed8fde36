"""Cells as numbers and stamps, by the decimal mark and the date order that the whole file shows."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from consumers.files.cells import Cells, is_text
from consumers.files.columns import Columns
from consumers.files.numbers import decimal_evidence, tidied, with_points, without_missing
from consumers.files.stamps import ORDERS, Stamps, Written, zone_offsets
from consumers.files.tables import Table
from consumers.settings import FileSettings
from stream.arrays import Floats

_HAS_OFFSET = re.compile(r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$")


class Conventions:
    """The date order and the decimal mark. Where the first batch leaves one open, the file is read ahead."""

    def __init__(self, table: Table, columns: Columns, settings: FileSettings) -> None:
        self._table, self._columns, self._offsets = table, columns, zone_offsets(settings.stamp_zone)
        self._zone = settings.stamp_zone
        self.date_order: str | None = settings.date_order
        self.decimal: str | None = settings.decimal

    def batches(self) -> Iterator[Cells]:
        first_line = 0
        for arrays in self._table.batches(self._columns.places):
            cells, first_line = Cells(self._table, self._columns, arrays, first_line), first_line + len(arrays[0])
            if len(cells.lines):
                yield cells

    def numbers(self, cells: Cells, place: int) -> Floats:
        column = cells.raw(place)
        if is_text(column):
            # Among semicolons, 1.234 may well be a whole number.
            if self.decimal == "point" or (self.decimal is None and ";" not in self._table.kind):
                with suppress(pa.ArrowInvalid):
                    return _floats(column.cast(pa.float64()))
                with suppress(pa.ArrowInvalid):
                    return _floats(without_missing(column).cast(pa.float64()))
            self.decimal = self.decimal or self._find_decimal()
            column = with_points(tidied(without_missing(column)), self.decimal)
        example = "1234,5" if self.decimal == "comma" else "1234.5"
        return _floats(cells.cast(place, column, pa.float64(), f"a number such as {example}"))

    def stamps(self, cells: Cells) -> Stamps:
        times = self._columns.times
        column, is_typed = cells.raw(times[0]), pa.types.is_timestamp(cells.raw(times[0]).type) and len(times) == 1
        if not is_typed:
            column = cells.stamp_texts()
            with suppress(pa.ArrowInvalid):  # ISO 8601 needs no taking apart
                if len(times) == 1:
                    column = column.cast(pa.timestamp("ns", "UTC" if _HAS_OFFSET.search(column[0].as_py()) else None))
        if pa.types.is_timestamp(column.type):
            if column.null_count:
                raise cells.error(pc.index(column.is_null(), True).as_py(), f"{cells.names[times[0]]} is empty")
            ticks, no = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[column.type.unit], np.zeros(len(column), bool)
            return Stamps(
                (column.cast(pa.int64()).to_numpy() + ticks // 2) // ticks, no | (column.type.tz is None), no, no, no
            )
        encoded = column.dictionary_encode()
        written, codes = Written(encoded.dictionary, self._offsets), encoded.indices.to_numpy()
        if not self.date_order and any(written.differ("dmy", other) for other in ("mdy", "ymd")):
            self.date_order = self._find_date_order()
        if not (fits := written.fits(self.date_order or "dmy")[codes]).all():
            name, index = " and ".join(cells.names[place] for place in times), int(fits.argmin())
            order = f" in the order {self.date_order}" if self.date_order else ""
            hint = "; if it names a zone, pass that as --timezone" * bool(
                re.search(r" [A-Z]{3,4}$", column[index].as_py())
            )
            raise cells.error(index, f"{name} is {column[index].as_py()[:60]!r}, not a date and time{order}{hint}")
        return written.stamps(self.date_order or "dmy").take(codes)

    def _find_date_order(self) -> str:
        orders, example = list(ORDERS), None
        for cells in self.batches():
            texts = cells.stamp_texts()
            written = Written(pc.unique(texts), self._offsets)
            fits = {order: (written.fits(order).sum(), -written.misnamed(order, self._zone)) for order in orders}
            orders = [order for order in orders if fits[order] == max(fits.values())]
            # A year of two digits comes first only if nothing else fits.
            usual = [order for order in orders if order != "ymd"] or orders
            if len(usual) == 1:
                return usual[0]
            if example is None and written.differ(*usual):
                example = cells.error(
                    0, f"in {texts[0].as_py()!r} and the rest, day or month may be first; pass --date-order dmy or mdy"
                )
        if example:
            raise example
        return "dmy"

    def _find_decimal(self) -> str:
        doubt, columns = None, self._columns
        weather = [place for name, place in columns.extras.items() if name in ("temperature_c", "humidity_pct")]
        for cells in self.batches():
            for place in (*columns.values, *columns.exports, *weather):
                texts = tidied(without_missing(cells.text(place)))
                decimal, index = decimal_evidence(texts)
                if decimal:
                    return decimal
                if index >= 0 and doubt is None:
                    problem = f"{cells.names[place]} is {texts[index].as_py()!r}, which may be a decimal or a thousand"
                    doubt = cells.error(index, f"{problem}; pass --decimal point or comma")
        if doubt:
            raise doubt
        return "point"


def _floats(column: pa.Array) -> Floats:
    floats: Floats = column.to_numpy(zero_copy_only=False)
    return floats
