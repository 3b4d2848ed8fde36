"""Which hours of a meter have their forecast, and the same for a whole fleet."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from metercast.stream.arrays import Ints
from metercast.stream.calendar import DAY
from metercast.stream.jit import compiled, kernel
from metercast.stream.meters.layout import NEVER, MeterState
from metercast.stream.meters.slots import has_readings
from metercast.stream.meters.store import MeterStore
from metercast.stream.structs import Array

# This stands for the published horizon of an origin that nothing may be published from. It is beyond every sweep's.
SILENCED = 255
# A meter that has sent every hour that is over is this far from the coming hour: at 10:50, its origin is 09:00.
ON_TIME_HORIZON = 2
LONG_AGO = NEVER + 1  # the `late_hour` of a meter that has been swept, and was never late
SAMPLE_METERS = 2000  # of each store, so that a census costs the same at any size


@compiled
def note_forecast(meter: MeterState, origin: int, horizon: int) -> None:
    meter.coverage.origin = origin
    meter.coverage.published_horizon = horizon


@compiled
def pass_over_origin(meter: MeterState, origin: int) -> None:
    """Make this hour the meter's origin, though neither a reading nor a sweep may forecast from it."""
    note_forecast(meter, origin, SILENCED)


@kernel
def note_swept(meters: Array[MeterState], rows: Ints, horizons: Ints, coming_hour: int) -> None:
    """Note that a sweep has published each of these meters' hours up to its horizon."""
    for index, row in enumerate(rows):
        coverage = meters[row].coverage
        coverage.published_horizon = horizons[index]
        is_late = coming_hour - coverage.origin > ON_TIME_HORIZON
        coverage.late_hour = coming_hour if is_late else max(coverage.late_hour, LONG_AGO)


@compiled
def is_punctual(meter: MeterState, coming_hour: int) -> bool:
    """True if the meter is on time now, and no sweep has found it late for a day.

    Being on time now is not enough, since the meter may just have had one of its rare deliveries.
    """
    coverage = meter.coverage
    return coming_hour - coverage.origin <= ON_TIME_HORIZON and NEVER < coverage.late_hour < coming_hour - DAY


class Census(NamedTuple):
    meters: int
    closed_hour: int  # the median meter's, which no wild stamp moves; NEVER without meters
    without_forecast: tuple[float, float]  # the share of meters, for the hour under way and for the coming one


def census(stores: Iterable[MeterStore], hour: int) -> Census:
    """Estimate how fresh the meters are, and how many have their forecast, at this hour of the wall clock."""
    stores = [store for store in stores if len(store)]
    if not stores:
        return Census(0, NEVER, (0, 0))
    meters = sum(map(len, stores))
    stride = 1 + max(len(store.ids) for store in stores) // SAMPLE_METERS
    samples = [_sample(store, stride) for store in stores]
    closed_hours, covered_hours = np.concatenate(samples, axis=1)
    if not len(closed_hours):
        return Census(meters, NEVER, (0, 0))
    shares = float((covered_hours < hour).mean()), float((covered_hours <= hour).mean())
    return Census(meters, int(np.median(closed_hours)), shares)


def _sample(store: MeterStore, stride: int) -> Ints:
    """Return two rows, for some of the meters with readings: their newest closed hour, and their last forecast hour."""
    rows = np.arange(0, len(store.ids), stride)
    sample = np.empty((2, len(rows)), np.int64)
    count = _write_sample(store.meters, rows, *sample)
    return sample[:, :count]


@kernel
def _write_sample(meters: Array[MeterState], rows: Ints, closed_hours: Ints, covered_hours: Ints) -> int:
    count = 0
    for row in rows:
        meter = meters[row]
        if has_readings(meter):
            closed_hours[count] = meter.history.closed_hour
            covered_hours[count] = _last_covered_hour(meter)
            count += 1
    return count


@compiled
def _last_covered_hour(meter: MeterState) -> int:
    coverage = meter.coverage
    horizon = 0 if coverage.published_horizon == SILENCED else coverage.published_horizon
    return max(coverage.origin + horizon, coverage.late_hour)
