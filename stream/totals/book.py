"""Each meter's freshest forecast for the hours whose totals are still open, or still to be scored."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from metercast.stream.arrays import Ints, Records
from metercast.stream.settings import MAX_HORIZON
from metercast.stream.site import Meter

FORECAST = np.dtype(
    [
        ("row", "i8"),
        ("hour", "i8"),
        ("horizon", "i8"),
        ("kwh", "f8"),
        ("width", "f8"),
        ("last_kwh", "f8"),
        ("issued", "f8"),
    ]
)
CELL = np.dtype([("kwh", "f8"), ("width", "f4"), ("actual", "f4"), ("horizon", "u1")])  # horizon 0: no forecast
FLEET = 0  # its number among the feeders, and that of meters on none
FORGOTTEN_AFTER = MAX_HORIZON  # hours without a forecast, for a meter that the table lacks


class Members:
    """The table's meters, and any other that has a forecast."""

    def __init__(self, table: Mapping[str, Meter]) -> None:
        names = {
            meter_id: meter.feeder or (meter_id if meter.role == "feeder" else None)
            for meter_id, meter in table.items()
        }
        self.feeders: list[str | None] = list(dict.fromkeys([None, *names.values()]))
        numbers = {name: number for number, name in enumerate(self.feeders)}
        self.feeder = np.array([numbers[name] for name in names.values()], int)
        self.is_own = np.array([meter.role == "feeder" for meter in table.values()], bool)  # the feeder's own series
        self.ratings: dict[str | None, float] = {
            names[meter_id]: meter.rating_kw
            for meter_id, meter in table.items()
            if meter.rating_kw and meter.role == "feeder"
        }
        self.last_hour = np.full(len(table), np.iinfo(int).max)  # with a forecast; the table's are always expected
        self.rows = [np.flatnonzero(self.feeder < 0), *_grouped(self.feeder, len(self.feeders))[1:]]  # by feeder
        self._rows = {meter_id: row for row, meter_id in enumerate(table)}

    def __len__(self) -> int:
        return len(self._rows)

    def rows_of(self, meter_ids: Sequence[str]) -> Ints:
        rows = np.array([self._rows.setdefault(meter_id, len(self._rows)) for meter_id in meter_ids], int)
        if new := len(self._rows) - len(self.feeder):
            self.feeder, self.is_own, self.last_hour = (
                np.pad(each, (0, new)) for each in (self.feeder, self.is_own, self.last_hour)
            )
        return rows

    def of(self, feeder: int) -> Ints:
        return np.flatnonzero(~self.is_own) if feeder == FLEET else self.rows[feeder]


def _grouped(numbers: Ints, count: int) -> list[Ints]:
    return np.split(numbers.argsort(kind="stable"), np.bincount(numbers, minlength=count).cumsum()[:-1])


@dataclass
class Hour:
    cells: Records = field(default_factory=lambda: np.zeros(0, CELL))  # by meter
    first_offsets: dict[int, int] = field(default_factory=dict)  # by partition: where a restart has to read from
    first_issued: float = math.inf
    last_issued: float = 0

    def grown(self, count: int) -> Records:
        if len(self.cells) < count:
            self.cells = np.concatenate(
                [self.cells, np.full(count + count // 8 - len(self.cells), np.array((0, 0, np.nan, 0), CELL))]
            )
        return self.cells[:count]


class Book:
    def __init__(self, members: Members) -> None:
        self.members = members
        self.hours = dict[int, Hour]()
        self.floor = 0  # earlier hours are done with

    def add(self, partition: int, offsets: Ints, forecasts: Records) -> None:
        members = self.members
        np.maximum.at(members.last_hour, forecasts["row"], forecasts["hour"])
        for number, rows in _by(forecasts["hour"], np.flatnonzero(forecasts["hour"] >= self.floor)):
            hour = self.hours.setdefault(number, Hour())
            some = forecasts[rows]
            hour.first_offsets.setdefault(partition, int(offsets[rows[0]]))
            hour.first_issued = min(hour.first_issued, some["issued"].min())
            hour.last_issued = max(hour.last_issued, some["issued"].max())
            cells = hour.grown(len(members))
            some = some[np.argsort(-some["horizon"], kind="stable")]
            some = some[(some["horizon"] < cells["horizon"][some["row"]]) | (cells["horizon"][some["row"]] == 0)]
            for name in ("kwh", "width", "horizon"):  # of two for one meter, the later in `some` stays
                cells[name][some["row"]] = some[name]
        known = forecasts["hour"] - forecasts["horizon"]
        for number, rows in _by(known, np.flatnonzero(np.isfinite(forecasts["last_kwh"]))):
            if number in self.hours:
                self.hours[number].grown(len(members))["actual"][forecasts["row"][rows]] = forecasts["last_kwh"][rows]


def _by(hours: Ints, rows: Ints) -> list[tuple[int, Ints]]:
    rows = rows[hours[rows].argsort(kind="stable")]
    numbers, firsts = np.unique(hours[rows], return_index=True)
    return list(zip(numbers.tolist(), np.split(rows, firsts[1:]), strict=False))
