"""What a model sees of a meter at the moment a forecast is triggered, and the interface that models have."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from metercast.stream.arrays import Flags, Floats, Ints, Record, Records
from metercast.stream.calendar import DAY, WEEK
from metercast.stream.forecasting.features import DEVIATION, STATISTICS, rolling_statistics
from metercast.stream.jit import compiled
from metercast.stream.meters.history import NO_WEATHER, actual_at, kwh_at
from metercast.stream.meters.layout import HISTORY_HOURS, WEATHER_HOURS, Rules

WINDOW_HOURS = WEEK + HISTORY_HOURS
QUARTER_LAGS = (24, 23, 2, 1, 0)  # hours before the last that are also given as quarter-hours
HOLIDAY_DAYS = range(-14, 3)  # counted from the day of the first target hour
TRUE_HOURS = 12


class Windows(NamedTuple):
    """One row for each triggered forecast. NaN stands for what is not known; the last hour is always known."""

    load: Floats  # (n, 504) kWh: the weekly profile of older history, then two weeks up to the last hour
    quarters: Floats  # (n, 5, 4) kWh of QUARTER_LAGS, where the meter reads finer than hourly
    weather: Floats  # (n, 2, 24) temperature and humidity of the last day
    statistics: Floats  # (n, len(STATISTICS))
    last_actual: Floats  # (n,) the last hour, unless it was estimated
    estimated: Ints  # (n, 42) a bit for each hour of the history, in the order of the meter's ring
    local_hour: Ints  # (n,) of the first target hour
    holidays: Flags  # (n, len(HOLIDAY_DAYS))
    row: Ints  # (n,) the meter's row in its store
    calendar: Ints  # (n,) the meter's, among its site's
    station: Ints  # (n,)
    origin: Ints  # (n,) the last hour
    trigger_hour: Ints  # (n,) of the reading that triggered it: later than `origin` if that hour was incomplete
    outcome: Floats  # (n,) the actual of the hour that the meter's previous window was to forecast
    outcome_hour: Ints  # (n,)

    @property
    def size(self) -> int:
        return len(self.row)

    def actuals(self) -> Floats:
        """(n, 336): the two weeks without their estimated hours."""
        rings = np.tile(np.unpackbits(self.estimated.view(np.uint8), axis=1, bitorder="little"), 2)
        estimated = sliding_window_view(rings, HISTORY_HOURS, 1)[
            np.arange(self.size), (self.origin + 1) % HISTORY_HOURS
        ]
        return np.where(estimated, np.nan, self.load[:, WEEK:])

    def take(self, rows: slice | Ints | Flags) -> "Windows":
        return Windows._make(column[rows] for column in self)


class Model(Protocol):
    @property
    def name(self) -> str:
        """Name and version, as published with each forecast."""

    def predict(self, windows: Windows, horizon: int) -> Floats:
        """kWh by window, hour ahead and output: the expected energy, q10, q50 and q90. Rows are independent."""


def flatlined(windows: Windows) -> Flags:
    """The same value for a whole day, unless that is a weekly habit, as with a works that shuts for the weekend."""
    is_flat: Flags = windows.statistics[:, DEVIATION] == 0
    load = windows.load[is_flat]
    same = load == load[:, -1:]
    is_habit = same[:, -WEEK - DAY : -WEEK].all(1) & ~same[:, -WEEK:].all(1)
    is_flat[is_flat.copy()] = same[:, -DAY:].all(1) & ~is_habit
    return is_flat


def empty_windows(count: int) -> Windows:
    return Windows(
        load=np.empty((count, WINDOW_HOURS), np.float32),
        quarters=np.empty((count, len(QUARTER_LAGS), 4), np.float32),
        weather=np.empty((count, 2, DAY), np.float32),
        statistics=np.empty((count, len(STATISTICS)), np.float32),
        last_actual=np.empty(count, np.float32),
        estimated=np.empty((count, HISTORY_HOURS // 8), np.uint8),
        local_hour=np.empty(count, np.int64),
        holidays=np.empty((count, len(HOLIDAY_DAYS)), np.bool_),
        row=np.empty(count, np.int64),
        calendar=np.empty(count, np.int32),
        station=np.empty(count, np.int32),
        origin=np.empty(count, np.int64),
        trigger_hour=np.empty(count, np.int64),
        outcome=np.empty(count, np.float32),
        outcome_hour=np.empty(count, np.int64),
    )


def join_windows(parts: Sequence[Windows]) -> Windows:
    return parts[0] if len(parts) == 1 else Windows._make(map(np.concatenate, zip(*parts, strict=True)))


@compiled
def write_window(meter: Record, ring: Records, rules: Rules, out: Windows, index: int) -> None:
    """Fill in everything but `row`, `trigger_hour` and `holidays`, as of the meter's newest closed hour."""
    origin = int(meter.closed)
    out.origin[index] = origin
    out.last_actual[index] = actual_at(meter, origin)
    out.outcome_hour[index] = meter.origin + 1
    out.outcome[index] = actual_at(meter, meter.origin + 1)
    out.local_hour[index] = origin + 1 + rules.shifts[meter.calendar, origin + 1]
    out.calendar[index] = meter.calendar
    out.station[index] = meter.station
    _write_load(meter, rules, out.load[index])
    _unroll(meter.estimated, 0, out.estimated[index])
    rolling_statistics(out.load[index, WEEK:], out.statistics[index])
    for row, lag in enumerate(QUARTER_LAGS):
        _write_quarters(meter, ring, origin - lag, out.quarters[index, row])
    for kind in range(2):
        for hour in range(DAY):
            tenths = meter.weather[kind, (origin + 1 - DAY + hour) % WEATHER_HOURS]
            out.weather[index, kind, hour] = np.nan if tenths == NO_WEATHER else tenths / 10


@compiled
def _write_load(meter: Record, rules: Rules, load: Floats) -> None:
    target = meter.closed + 1
    shifts = rules.shifts[meter.calendar]
    shift = shifts[target]
    _unroll(meter.profile, (target + shift) % WEEK, load[:WEEK])
    _unroll(meter.hours, target % HISTORY_HOURS, load[WEEK:])
    # People keep to the clock, so earlier days are aligned with it across a daylight-saving change.
    if shift != shifts[target - HISTORY_HOURS]:
        for ago in range(TRUE_HOURS + 1, HISTORY_HOURS + 1):
            load[WINDOW_HOURS - ago] = kwh_at(meter, target - ago + shift - shifts[target - ago])


@compiled
def _unroll(ring: Records, first: int, out: Records) -> None:
    older = ring[first:]
    newer = ring[:first]
    tail = out[len(ring) - first :]
    for index in range(len(older)):
        out[index] = older[index]
    for index in range(len(newer)):
        tail[index] = newer[index]


@compiled
def _write_quarters(meter: Record, ring: Records, hour: int, quarters: Floats) -> None:
    per_hour = meter.slots_per_hour
    if per_hour == 1 or np.isnan(actual_at(meter, hour)):
        quarters[:] = np.nan
        return
    quarters[:] = 0
    for part in range(4 * per_hour):  # a quarter of a slot lies within one quarter-hour
        quarters[part // per_hour] += ring[(hour * per_hour + part // 4) % len(ring)].kwh / 4
