"""Which meters need a forecast by the wall clock, because their readings will not bring one in time."""

from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Ints
from metercast.stream.calendar import DAY
from metercast.stream.meters.layout import HISTORY_HOURS
from metercast.stream.meters.store import MeterStore
from metercast.stream.settings import MAX_HORIZON

ON_TIME = 2  # the horizon of the coming hour, for a meter that has sent every hour that is over
ONLY_ON_TIME = 1  # in place of a meter's `late_hour`


class Due(NamedTuple):
    rows: Ints
    first: Ints  # the horizons to publish
    last: Ints

    def take(self, rows: slice) -> "Due":
        return Due._make(column[rows] for column in self)


def due_meters(store: MeterStore, coming_hour: int, horizon: int) -> Due:
    """A meter that looks on time may just have had one of its rare deliveries, so only a good record spares it."""
    meters = store.meters[: len(store.ids)]
    ahead = coming_hour - meters["origin"]
    late_hour = meters["late_hour"]
    is_punctual = (ahead <= ON_TIME) & (late_hour > 0) & (late_hour < coming_hour - DAY)
    rows = np.flatnonzero((ahead >= 1) & (ahead <= MAX_HORIZON) & ~is_punctual)
    origin = meters["origin"][rows]
    closed = meters["closed"][rows]
    reach = meters["reach"][rows].astype(int)
    # State of format 1 did not keep the reach.
    first = np.maximum(np.where(reach, reach, horizon) + 1, ahead[rows])
    last = ahead[rows] + horizon - 1
    is_due = (first <= last) & (closed - origin < HISTORY_HOURS)
    is_due &= ~np.isnan(meters["hours"][rows, origin % HISTORY_HOURS])
    return Due(rows[is_due], first[is_due], last[is_due])


def note_swept(store: MeterStore, due: Due, coming_hour: int) -> None:
    meters = store.meters
    is_late = coming_hour - meters["origin"][due.rows] > ON_TIME
    meters["reach"][due.rows] = due.last
    meters["late_hour"][due.rows] = np.where(is_late, coming_hour, meters["late_hour"][due.rows].clip(ONLY_ON_TIME))
