"""Each meter's freshest forecast for the hours whose totals are still open, or still to be scored."""

import math
from dataclasses import dataclass, field

import numpy as np

from metercast.stream.arrays import Flags, Ints, Records
from metercast.stream.totals.members import Members

FORECAST = np.dtype(
    [
        ("row", "i8"),  # the meter's, in `Members`
        ("hour", "i8"),  # the target, in hours since 1970
        ("horizon", "i8"),
        ("kwh", "f8"),
        ("width", "f8"),  # q90 less q10
        ("last_hour_kwh", "f8"),  # what the meter used in the hour `hour - horizon`; NaN if that is not known
        ("issued_at", "f8"),  # seconds since 1970
    ]
)
# A cell is one meter's hour: its freshest forecast, and its actual energy once that is known.
CELL = np.dtype([("kwh", "f8"), ("width", "f4"), ("actual_kwh", "f4"), ("horizon", "u1")])
_NO_FORECAST = 0  # in place of a cell's horizon


def has_forecast(cells: Records) -> Flags:
    flags: Flags = cells["horizon"] != _NO_FORECAST
    return flags


def _empty_cells(count: int) -> Records:
    cells = np.zeros(count, CELL)
    cells["actual_kwh"] = np.nan
    return cells


@dataclass
class Page:
    """What is known of one hour."""

    cells: Records = field(default_factory=lambda: _empty_cells(0))  # by meter; use `Book.cells`, which resizes it
    first_offsets: dict[int, int] = field(default_factory=dict)  # where a restart has to read from, by partition
    first_issued_at: float = math.inf
    last_issued_at: float = 0


class Book:
    """A page for each hour, with a cell on it for each meter."""

    def __init__(self, members: Members) -> None:
        self.members = members
        self.pages: dict[int, Page] = {}  # by hour
        self._earliest_hour = 0

    def cells(self, hour: int) -> Records:
        """Return an hour's cells, one for each meter that is now known."""
        page = self.pages[hour]
        count = len(self.members)
        if len(page.cells) < count:
            capacity = count + count // 8  # The spare room saves a copy for each new meter.
            page.cells = np.concatenate([page.cells, _empty_cells(capacity - len(page.cells))])
        return page.cells[:count]

    def add(self, partition: int, offsets: Ints, forecasts: Records) -> None:
        """Enter FORECAST rows from one partition, in the order of their offsets."""
        self.members.note_forecasts(forecasts["row"], forecasts["hour"])
        for hour, indices in _group_by_hour(forecasts["hour"], wanted=forecasts["hour"] >= self._earliest_hour):
            page = self.pages.setdefault(hour, Page())
            for_hour = forecasts[indices]
            page.first_offsets.setdefault(partition, int(offsets[indices[0]]))
            page.first_issued_at = min(page.first_issued_at, for_hour["issued_at"].min())
            page.last_issued_at = max(page.last_issued_at, for_hour["issued_at"].max())
            _enter_freshest(self.cells(hour), for_hour)
        self._enter_actuals(forecasts)

    def forget_before(self, earliest_hour: int) -> None:
        """Drop the earlier hours, and take no more forecasts for them."""
        self._earliest_hour = earliest_hour
        self.pages = {hour: page for hour, page in self.pages.items() if hour >= earliest_hour}

    def _enter_actuals(self, forecasts: Records) -> None:
        """Enter the energy that each forecast reports for the hour that it was made from."""
        actual_kwh = forecasts["last_hour_kwh"]
        for hour, indices in _group_by_hour(forecasts["hour"] - forecasts["horizon"], wanted=np.isfinite(actual_kwh)):
            if hour in self.pages:
                self.cells(hour)["actual_kwh"][forecasts["row"][indices]] = actual_kwh[indices]


def _enter_freshest(cells: Records, forecasts: Records) -> None:
    """Put each forecast in its meter's cell, unless that has one of a lower horizon. Of two alike, the later counts."""
    # Of several for one meter, the one that is written last stays, so the lowest horizons go last.
    forecasts = forecasts[np.argsort(-forecasts["horizon"], kind="stable")]
    held_horizons = cells["horizon"][forecasts["row"]]
    fresher = forecasts[(held_horizons == _NO_FORECAST) | (forecasts["horizon"] <= held_horizons)]
    for name in ("kwh", "width", "horizon"):
        cells[name][fresher["row"]] = fresher[name]


def _group_by_hour(hours: Ints, wanted: Flags) -> list[tuple[int, Ints]]:
    """Return each different hour among the wanted ones, with the indices at which it stands, in their order."""
    indices = np.flatnonzero(wanted)
    indices = indices[hours[indices].argsort(kind="stable")]
    different_hours, firsts = np.unique(hours[indices], return_index=True)
    return list(zip(different_hours.tolist(), np.split(indices, firsts[1:]), strict=False))
