"""Forecasts from the hours that a jump passed over, when their readings come after all.

They are either the backlog of an outage, or show that the clock was wrong. Nothing has to tell which. Each hour gets
its forecast, and the hours since the jump are kept until other readings replace them.
"""

import numpy as np

from metercast.stream.ingest.clock_jumps import FAR_HOURS, JUMP_HOURS
from metercast.stream.jit import compiled
from metercast.stream.meters.history import kwh_at
from metercast.stream.meters.layout import NEVER, MeterState


@compiled
def follow_skipped_hours(meter: MeterState, end_hour: int) -> None:
    """Start to watch for the hours between the meter's origin and this one, to which it is about to jump."""
    skipped = meter.skipped
    skipped.is_running = False
    if end_hour - meter.coverage.origin < JUMP_HOURS and _is_in_doubt(meter, end_hour):
        return  # A short gap may just as well lie in the time of a wrong clock.
    skipped.is_followed = True
    skipped.reached_hour = meter.coverage.origin
    skipped.published_horizon = meter.coverage.published_horizon
    skipped.end_hour = end_hour


@compiled
def _is_in_doubt(meter: MeterState, hour: int) -> bool:
    """True if a long jump is being followed, and a clock that was put right now would come back into its hours."""
    skipped = meter.skipped
    hours_skipped = skipped.end_hour - skipped.reached_hour
    is_long_jump = skipped.is_followed and skipped.reached_hour != NEVER and hours_skipped >= JUMP_HOURS
    return is_long_jump and hour - skipped.end_hour < min(hours_skipped, FAR_HOURS)


@compiled
def stop_following(meter: MeterState, for_good: bool) -> None:
    """Note that the time since the jump has gone on, so that a reading for one of its hours is only a correction."""
    meter.skipped.is_running = False
    if for_good:
        meter.skipped.is_followed = False


@compiled
def note_origin(meter: MeterState, origin: int) -> None:
    meter.skipped.end_hour = min(meter.skipped.end_hour, origin)


@compiled
def note_published_horizon(meter: MeterState, horizon: int) -> None:
    meter.skipped.published_horizon = horizon


@compiled
def reaches_hour(meter: MeterState, hour: int, contradicts: bool) -> bool:
    """Note that a message's readings run to the end of this closed hour. Return True if it is to be forecast from.

    `contradicts` says that they changed an hour whose readings were all there. If the skipped time runs on like that
    into the hours since the jump, those had a wrong clock, and are forecast from again.
    """
    skipped = meter.skipped
    if not skipped.is_followed or hour <= skipped.reached_hour or np.isnan(kwh_at(meter, hour)):
        return False
    if hour >= skipped.end_hour and not (skipped.is_running and contradicts):
        return False
    skipped.reached_hour = hour
    skipped.is_running = True
    return True
