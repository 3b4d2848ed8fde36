"""Which meters need a forecast by the wall clock, because their readings will not bring one in time."""

from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Ints
from metercast.stream.jit import kernel
from metercast.stream.meters.coverage import is_punctual
from metercast.stream.meters.history import kwh_at
from metercast.stream.meters.layout import MeterState
from metercast.stream.meters.store import MeterStore
from metercast.stream.settings import MAX_HORIZON
from metercast.stream.structs import Array


class Due(NamedTuple):
    """Meters to sweep, each with the first and the last horizon to publish from its origin."""

    rows: Ints
    first: Ints
    last: Ints

    def take(self, rows: slice) -> "Due":
        return Due._make(column[rows] for column in self)


def due_meters(store: MeterStore, coming_hour: int, horizon: int) -> Due:
    """Find the meters that lack a forecast for some of the `horizon` hours from the coming one on."""
    due = Due(*np.empty((len(Due._fields), len(store.ids)), np.int64))
    count = _find_due(store.meters[: len(store.ids)], coming_hour, horizon, due)
    return due.take(slice(count))


@kernel
def _find_due(meters: Array[MeterState], coming_hour: int, horizon: int, due: Due) -> int:
    count = 0
    for row, meter in enumerate(meters):
        coming_horizon = coming_hour - meter.coverage.origin
        if not 1 <= coming_horizon <= MAX_HORIZON or is_punctual(meter, coming_hour):
            continue
        first = max(meter.coverage.published_horizon + 1, coming_horizon)
        last = coming_horizon + horizon - 1
        if first <= last and not np.isnan(kwh_at(meter, meter.coverage.origin)):
            due.rows[count] = row
            due.first[count] = first
            due.last[count] = last
            count += 1
    return count
