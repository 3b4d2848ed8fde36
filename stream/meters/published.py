"""Which hours a forecast was published for. Sweeps and late deliveries leave holes, so each hour has a bit."""

from metercast.stream.arrays import Ints
from metercast.stream.jit import compiled, kernel
from metercast.stream.meters.coverage import SILENCED
from metercast.stream.meters.layout import NEVER, MeterState
from metercast.stream.structs import Array

KEPT_HOURS = 64  # the bits of `Published.hours`


@kernel
def note_published(meters: Array[MeterState], rows: Ints, first_hours: Ints, last_hours: Ints) -> None:
    """Note that each of these meters has a forecast for every hour from its first to its last."""
    for index, row in enumerate(rows):
        published = meters[row].published
        later = last_hours[index] - published.last_hour
        if abs(later) >= KEPT_HOURS:
            published.hours = 0
            published.last_hour = last_hours[index]
        elif later > 0:
            published.hours <<= later
            published.last_hour = last_hours[index]
        for hour in range(max(first_hours[index], published.last_hour - KEPT_HOURS + 1), last_hours[index] + 1):
            published.hours |= 1 << (published.last_hour - hour)


@compiled
def has_forecast(meter: MeterState, hour: int) -> bool:
    if meter.published.last_hour == NEVER:
        return _follows_origin(meter, hour)
    earlier = meter.published.last_hour - hour
    return 0 <= earlier < KEPT_HOURS and bool(meter.published.hours >> earlier & 1)


@compiled
def _follows_origin(meter: MeterState, hour: int) -> bool:
    """True if the meter's last forecast reaches this hour. State from version 0.2 tells no more than that."""
    coverage = meter.coverage
    horizon = 0 if coverage.published_horizon == SILENCED else coverage.published_horizon
    return coverage.origin < hour <= max(coverage.origin + horizon, coverage.late_hour)
