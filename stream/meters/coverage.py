"""How far a meter has been forecast, which decides its next trigger and sweep."""

from metercast.stream.calendar import DAY
from metercast.stream.jit import compiled
from metercast.stream.meters.layout import NEVER, MeterState

# This stands for the published horizon of an origin that nothing may be published from. It is beyond every sweep's.
SILENCED = 255
# A meter that has sent every hour that is over is this far from the coming hour: at 10:50, its origin is 09:00.
ON_TIME_HORIZON = 2
LONG_AGO = NEVER + 1  # the `late_hour` of a meter that has been swept, and was never late


@compiled
def note_forecast(meter: MeterState, origin: int, horizon: int) -> None:
    meter.coverage.origin = origin
    meter.coverage.published_horizon = horizon


@compiled
def pass_over_origin(meter: MeterState, origin: int) -> None:
    """Make this hour the meter's origin, though neither a reading nor a sweep may forecast from it."""
    note_forecast(meter, origin, SILENCED)


@compiled
def note_swept(meter: MeterState, horizon: int, coming_hour: int) -> None:
    """Note that a sweep has published the meter's hours up to this horizon."""
    coverage = meter.coverage
    coverage.published_horizon = horizon
    is_late = coming_hour - coverage.origin > ON_TIME_HORIZON
    coverage.late_hour = coming_hour if is_late else max(coverage.late_hour, LONG_AGO)


@compiled
def note_late(meter: MeterState, coming_hour: int) -> None:
    meter.coverage.late_hour = coming_hour


@compiled
def is_punctual(meter: MeterState, coming_hour: int) -> bool:
    """True if the meter is on time now, and no sweep has found it late for a day.

    Being on time now is not enough, since the meter may just have had one of its rare deliveries.
    """
    coverage = meter.coverage
    return coming_hour - coverage.origin <= ON_TIME_HORIZON and NEVER < coverage.late_hour < coming_hour - DAY
