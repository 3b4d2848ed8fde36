"""Cells as numbers and stamps, by the decimal mark and the date order that the whole file shows."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metercast.consumers.files.tables.cells import Cells, is_text
from metercast.consumers.files.tables.columns import WEATHER_FIELDS, Columns
from metercast.consumers.files.tables.formats import Table
from metercast.consumers.files.tables.numbers import find_decimal, tidied, with_points, without_missing
from metercast.consumers.files.tables.stamp_parts import ORDERS, StampParts, Stamps
from metercast.consumers.files.tables.stamps import DAY_S, zone_offsets
from metercast.consumers.settings import FileSettings
from metercast.stream.arrays import Floats
from metercast.stream.calendar import HOUR
from metercast.stream.errors import InputError

_ENDS_IN_OFFSET = re.compile(r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$")
_ENDS_IN_ZONE_NAME = re.compile(r" [A-Z]{3,4}$")
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class Conventions:
    """Reads a table's cells by its date order and its decimal mark.

    Each is None until the settings or the cells decide it. When a batch depends on one that is still open, the file
    is read a second time, from its start, until it shows which.
    """

    def __init__(self, table: Table, columns: Columns, settings: FileSettings) -> None:
        self.date_order: str | None = settings.date_order
        self.decimal: str | None = settings.decimal
        self._table = table
        self._columns = columns
        self._zone = settings.stamp_zone
        self._offsets = zone_offsets(settings.stamp_zone)
        weather = [place for name, place in columns.extras.items() if name in WEATHER_FIELDS]
        self._numeric_places = [*columns.values, *columns.exports, *weather]
        self._expects_points = not table.may_have_decimal_commas(self._numeric_places)
        self._has_read_points = False

    def batches(self) -> Iterator[Cells]:
        """Yield the table's batches that are not empty. While one is in use, another thread parses the next."""
        batches = self._parse_batches()
        if self._table.is_in_memory:  # There is nothing to parse, and a thread costs more than a few rows do.
            yield from batches
            return
        with ThreadPoolExecutor(1) as parser:
            coming = parser.submit(next, batches, None)
            while (cells := coming.result()) is not None:
                coming = parser.submit(next, batches, None)
                yield cells

    def numbers(self, cells: Cells, place: int) -> Floats:
        """Return a column as numbers, with NaN for a missing one."""
        array = cells.raw(place)
        if is_text(array):
            if self.decimal == "point" or (self.decimal is None and self._expects_points):
                # Most columns are plain numbers, perhaps with blanks, and Arrow reads those quickly.
                with suppress(pa.ArrowInvalid):
                    return self._plain_numbers(array)
                with suppress(pa.ArrowInvalid):
                    return self._plain_numbers(without_missing(array))
            array = with_points(tidied(without_missing(array)), self._settle_decimal())
        if pa.types.is_floating(array.type) or pa.types.is_integer(array.type):
            return _floats(array).astype(float, copy=False)  # NumPy is quicker at this than Arrow, for a few rows.
        example = "1234,5" if self.decimal == "comma" else "1234.5"
        return _floats(cells.cast(place, array, pa.float64(), f"a number such as {example}"))

    def stamps(self, cells: Cells) -> Stamps:
        times = self._columns.times
        stamps = self._stamps_as_written(cells)
        if times.period_s:
            stamps = self._add_periods(stamps, cells)
        if times.midnight_is_24:
            stamps = stamps._replace(seconds=np.where(stamps.of_day_s == 0, stamps.seconds + DAY_S, stamps.seconds))
        if times.is_utc:
            stamps = stamps._replace(is_local=np.zeros(len(cells), bool))
        return stamps

    def _parse_batches(self) -> Iterator[Cells]:
        first_line = 0
        for arrays in self._table.batches(self._columns.places):
            cells = Cells(self._table, self._columns, arrays, first_line)
            first_line += len(arrays[0])
            if len(cells):
                yield cells

    def _plain_numbers(self, texts: pa.Array) -> Floats:
        numbers = _floats(texts.cast(pa.float64()))
        if not self._has_read_points:
            self._has_read_points = bool(pc.any(pc.match_substring(texts, ".")).as_py())
        return numbers

    def _settle_decimal(self) -> str:
        if self.decimal is None:
            self.decimal = find_decimal(
                (cells.names[place], cells.text(place), cells.error)
                for cells in self.batches()
                for place in self._numeric_places
            )
        if self.decimal == "comma" and self._has_read_points:
            raise InputError(f"{self._table.label}: it has points, and further down decimal commas; pass --decimal")
        return self.decimal

    def _add_periods(self, dates: Stamps, cells: Cells) -> Stamps:
        """Move each date on to the start of its numbered period. Period 1 starts at midnight."""
        times = self._columns.times
        periods = self.numbers(cells, times.places[1])
        is_valid = (periods >= 1) & (periods * times.period_s <= DAY_S + HOUR)
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise cells.error(row, f"a day has no period {periods[row]:g}; check --interval")
        of_day_s = (periods.astype(int) - 1) * times.period_s
        counts_hours = np.ones(len(cells), bool)
        return dates._replace(seconds=dates.seconds + of_day_s, of_day_s=of_day_s, counts_hours=counts_hours)

    def _stamps_as_written(self, cells: Cells) -> Stamps:
        times = self._columns.times
        if len(times.places) > 1 or times.zone is not None:
            return self._parse_stamps(cells, cells.stamp_texts())
        (place,) = times.places
        if pa.types.is_timestamp(cells.raw(place).type):
            return _from_timestamps(cells, place, cells.raw(place))
        # Arrow reads ISO 8601 quickly, with no taking apart.
        texts = cells.stamp_texts()
        zone = "UTC" if _ENDS_IN_OFFSET.search(texts[0].as_py()) else None
        with suppress(pa.ArrowInvalid):
            return _from_timestamps(cells, place, texts.cast(pa.timestamp("ns", zone)))
        return self._parse_stamps(cells, texts)

    def _parse_stamps(self, cells: Cells, texts: pa.Array) -> Stamps:
        """Take the texts apart. Each different one is parsed once, since many meters share a stamp."""
        encoded = texts.dictionary_encode()
        codes = encoded.indices.to_numpy()
        parts = StampParts(encoded.dictionary, self._offsets)
        if self.date_order is None and (parts.orders_differ("dmy", "mdy") or parts.orders_differ("dmy", "ymd")):
            self.date_order = _find_date_order(self.batches(), self._zone)
        order = self.date_order or "dmy"  # while it is open, every order gives the same
        fits = parts.fits(order)[codes]
        if not fits.all():
            row = int(fits.argmin())
            raise cells.error(row, self._describe_bad_stamp(texts[row].as_py()))
        return parts.stamps(order).take(codes)

    def _describe_bad_stamp(self, text: str) -> str:
        name = " and ".join(self._table.header.names[place] for place in self._columns.times.places)
        problem = f"{name} is {text[:60]!r}, not a date and time"
        if self.date_order:
            problem += f" in the order {self.date_order}"
        if _ENDS_IN_ZONE_NAME.search(text):
            problem += "; if it names a zone, pass that as --timezone"
        return problem


def _from_timestamps(cells: Cells, place: int, timestamps: pa.Array) -> Stamps:
    """Return Arrow's timestamps to the nearest second."""
    if timestamps.null_count:
        raise cells.error(pc.index(timestamps.is_null(), True).as_py(), f"{cells.names[place]} is empty")
    ticks = _TICKS_PER_SECOND[timestamps.type.unit]
    count = len(timestamps)
    return Stamps(
        seconds=(timestamps.view(pa.int64()).to_numpy() + ticks // 2) // ticks,
        is_local=np.full(count, timestamps.type.tz is None),
        of_day_s=np.zeros(count, np.int32),
        is_repeat=np.zeros(count, bool),
        counts_hours=np.zeros(count, bool),
    )


class _Span:
    """The time from the earliest to the latest of the stamps seen so far."""

    def __init__(self) -> None:
        self._ends: list[int] = []

    def extend(self, stamps: list[int]) -> None:
        if stamps:
            self._ends = [min(self._ends + stamps), max(self._ends + stamps)]

    @property
    def seconds(self) -> int:
        return self._ends[-1] - self._ends[0] if self._ends else 0


def _find_date_order(batches: Iterable[Cells], zone: ZoneInfo | None) -> str:
    """Read batches until one order of day, month and year is left. If the file leaves it open, ask the user."""
    orders = list(ORDERS)
    spans = {order: _Span() for order in ORDERS}
    doubt = None
    for cells in batches:
        texts = cells.stamp_texts()
        parts = StampParts(pc.unique(texts), zone_offsets(zone))
        orders = _best_orders(parts, orders, zone)
        for order in orders:
            spans[order].extend(parts.stamps(order).seconds[parts.fits(order)].tolist())
        where = f"in {texts[0].as_py()!r} and the rest"

        # A year of two digits seldom comes first. When it does, the other orders take its days for years, and so
        # stretch the file over a far longer time. That shows only once the file spans more than a day.
        usual = [order for order in orders if order != "ymd"] or orders
        ymd_span_s = spans["ymd"].seconds
        if "ymd" in orders and all(spans[order].seconds > 5 * (ymd_span_s + DAY_S) for order in usual):
            raise cells.error(0, f"{where}, the year may be first; pass --date-order ymd or {usual[0]}")
        if len(usual) == 1:
            if "ymd" not in orders or ymd_span_s > DAY_S:
                return usual[0]
        elif doubt is None and parts.orders_differ("dmy", "mdy"):
            doubt = cells.error(0, f"{where}, day or month may be first; pass --date-order dmy or mdy")
    if doubt and "dmy" in orders and "mdy" in orders:
        raise doubt
    return orders[0]


def _best_orders(parts: StampParts, orders: list[str], zone: ZoneInfo | None) -> list[str]:
    """Keep the orders in which the most stamps are valid, and of those, the ones with the fewest wrong seasons."""
    scores = {order: (parts.fits(order).sum(), -parts.count_wrong_seasons(order, zone)) for order in orders}
    best = max(scores.values())
    return [order for order in orders if scores[order] == best]


def _floats(array: pa.Array) -> Floats:
    floats: Floats = array.to_numpy(zero_copy_only=False)
    return floats
