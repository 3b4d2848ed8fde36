"""Finding the meters that have sent nothing for so long that they are forgotten."""

from datetime import timedelta

import numpy as np

from metercast.stream.arrays import Flags, Ints
from metercast.stream.calendar import DAY, HOUR
from metercast.stream.jit import kernel
from metercast.stream.meters.layout import MeterState
from metercast.stream.meters.store import MeterStore
from metercast.stream.structs import Array


def note_seen(store: MeterStore, rows: Ints, now: float) -> None:
    """Note that these meters sent a message at this time on the wall clock."""
    _set_seen_day(store.meters, rows.astype(np.int64), _day_of(now))


def idle_rows(store: MeterStore, now: float, idle_for: timedelta) -> Ints:
    rows = store.used_rows
    is_idle = np.empty(len(rows), np.bool_)
    _mark_seen_before(store.meters, rows, _day_of(now) - idle_for.days, is_idle)
    return rows[is_idle]


def _day_of(seconds: float) -> int:
    return int(seconds // (DAY * HOUR))


@kernel
def _set_seen_day(meters: Array[MeterState], rows: Ints, day: int) -> None:
    for row in rows:
        meters[row].activity.seen_day = day


@kernel
def _mark_seen_before(meters: Array[MeterState], rows: Ints, day: int, out: Flags) -> None:
    for index, row in enumerate(rows):
        out[index] = meters[row].activity.seen_day < day
