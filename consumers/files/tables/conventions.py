"""Cells as numbers and stamps, by the decimal mark and the date order that the whole file shows."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metercast.consumers.files.tables.cells import Cells, is_text
from metercast.consumers.files.tables.columns import Columns
from metercast.consumers.files.tables.formats import Table
from metercast.consumers.files.tables.numbers import find_decimal, tidied, with_points, without_missing
from metercast.consumers.files.tables.stamps import DAY_S, ORDERS, Stamps, Written, zone_offsets
from metercast.consumers.settings import FileSettings
from metercast.stream.arrays import Floats
from metercast.stream.calendar import HOUR
from metercast.stream.errors import InputError

_HAS_OFFSET = re.compile(r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$")


class Conventions:
    """The date order and the decimal mark. Where the first batch leaves one open, the file is read ahead."""

    def __init__(self, table: Table, columns: Columns, settings: FileSettings) -> None:
        self._table = table
        self._columns = columns
        self._offsets = zone_offsets(settings.stamp_zone)
        self._zone = settings.stamp_zone
        self.date_order: str | None = settings.date_order
        self.decimal: str | None = settings.decimal
        weather = [place for name, place in columns.extras.items() if name in ("temperature_c", "humidity_pct")]
        self._numeric = [*columns.values, *columns.exports, *weather]
        self._took_points = False
        self._expects_points = not table.may_have_decimal_commas(self._numeric)

    def batches(self) -> Iterator[Cells]:
        """The next is parsed on another core meanwhile."""
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(next, batches := self._parsed(), None)
            while cells := coming.result():
                coming = reader.submit(next, batches, None)
                yield cells

    def _parsed(self) -> Iterator[Cells]:
        first_line = 0
        for arrays in self._table.batches(self._columns.places):
            cells = Cells(self._table, self._columns, arrays, first_line)
            first_line = first_line + len(arrays[0])
            if len(cells.lines):
                yield cells

    def numbers(self, cells: Cells, place: int) -> Floats:
        column = cells.raw(place)
        if is_text(column):
            if self.decimal == "point" or (self.decimal is None and self._expects_points):
                with suppress(pa.ArrowInvalid):
                    return self._with_points(column)
                with suppress(pa.ArrowInvalid):
                    return self._with_points(without_missing(column))
            self.decimal = self.decimal or self._find_decimal()
            if self.decimal == "comma" and self._took_points:
                raise InputError(f"{self._table.label}: it has points, and further down decimal commas; pass --decimal")
            column = with_points(tidied(without_missing(column)), self.decimal)
        example = "1234,5" if self.decimal == "comma" else "1234.5"
        return _floats(cells.cast(place, column, pa.float64(), f"a number such as {example}"))

    def stamps(self, cells: Cells) -> Stamps:
        times = self._columns.times
        stamps = self._as_written(cells)
        if times.period_s:
            periods = self.numbers(cells, times.places[1])
            if len(wrong := np.flatnonzero(~((periods >= 1) & (periods * times.period_s <= DAY_S + HOUR)))):
                raise cells.error(wrong[0], f"a day has no period {periods[wrong[0]]:g}; check --interval")
            of_day_s = (periods.astype(int) - 1) * times.period_s
            stamps = stamps._replace(seconds=stamps.seconds + of_day_s, of_day_s=of_day_s, counts_hours=periods > 0)
        if times.midnight_is_24:
            stamps = stamps._replace(seconds=stamps.seconds + DAY_S * (stamps.of_day_s == 0))
        return stamps._replace(is_local=stamps.is_local & (not times.is_utc))

    def _with_points(self, texts: pa.Array) -> Floats:
        floats = _floats(texts.cast(pa.float64()))
        self._took_points = self._took_points or pc.any(pc.match_substring(texts, ".")).as_py()
        return floats

    def _as_written(self, cells: Cells) -> Stamps:
        times = self._columns.times.places
        column = cells.raw(times[0])
        is_single = len(times) == 1 and self._columns.times.zone is None
        if not (is_single and pa.types.is_timestamp(column.type)):
            column = cells.stamp_texts()
            with suppress(pa.ArrowInvalid):  # ISO 8601 needs no taking apart
                if is_single:
                    column = column.cast(pa.timestamp("ns", "UTC" if _HAS_OFFSET.search(column[0].as_py()) else None))
        if pa.types.is_timestamp(column.type):
            if column.null_count:
                raise cells.error(pc.index(column.is_null(), True).as_py(), f"{cells.names[times[0]]} is empty")
            ticks = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[column.type.unit]
            no = np.zeros(len(column), bool)
            return Stamps(
                (column.cast(pa.int64()).to_numpy() + ticks // 2) // ticks, no | (column.type.tz is None), no, no, no
            )
        encoded = column.dictionary_encode()
        written = Written(encoded.dictionary, self._offsets)
        codes = encoded.indices.to_numpy()
        if not self.date_order and any(written.differ("dmy", other) for other in ("mdy", "ymd")):
            self.date_order = self._find_date_order()
        if not (fits := written.fits(self.date_order or "dmy")[codes]).all():
            name = " and ".join(cells.names[place] for place in times)
            index = int(fits.argmin())
            order = f" in the order {self.date_order}" if self.date_order else ""
            hint = "; if it names a zone, pass that as --timezone" * bool(
                re.search(r" [A-Z]{3,4}$", column[index].as_py())
            )
            raise cells.error(index, f"{name} is {column[index].as_py()[:60]!r}, not a date and time{order}{hint}")
        return written.stamps(self.date_order or "dmy").take(codes)

    def _find_date_order(self) -> str:
        orders = list(ORDERS)
        example = None
        ends = {order: list[int]() for order in ORDERS}
        for cells in self.batches():
            texts = cells.stamp_texts()
            written = Written(pc.unique(texts), self._offsets)
            fits = {order: (written.fits(order).sum(), -written.misnamed(order, self._zone)) for order in orders}
            orders = [order for order in orders if fits[order] == max(fits.values())]
            for order in orders:
                seconds = [*ends[order], *written.stamps(order).seconds[written.fits(order)].tolist()]
                ends[order] = [min(seconds), max(seconds)] if seconds else []
            # A year of two digits seldom comes first. When it does, the other orders take its days for years.
            usual = [order for order in orders if order != "ymd"] or orders
            spans_s = {order: np.ptp(ends[order] or [0]) for order in orders}
            if "ymd" in orders and all(spans_s[order] > 5 * (spans_s["ymd"] + DAY_S) for order in usual):
                problem = f"in {texts[0].as_py()!r} and the rest, the year may be first"
                raise cells.error(0, f"{problem}; pass --date-order ymd or {usual[0]}")
            if len(usual) == 1:
                if "ymd" not in orders or spans_s["ymd"] > DAY_S:
                    return usual[0]
                continue
            if example is None and written.differ(*usual):
                example = cells.error(
                    0, f"in {texts[0].as_py()!r} and the rest, day or month may be first; pass --date-order dmy or mdy"
                )
        if example and {"dmy", "mdy"} <= {*orders}:
            raise example
        return orders[0]

    def _find_decimal(self) -> str:
        return find_decimal(
            (cells.names[place], cells.text(place), cells.error) for cells in self.batches() for place in self._numeric
        )


def _floats(column: pa.Array) -> Floats:
    floats: Floats = column.to_numpy(zero_copy_only=False)
    return floats
