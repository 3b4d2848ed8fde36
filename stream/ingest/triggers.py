"""The last stage, trigger: when a message ends and has closed a new hour, copy out the window to forecast from."""

import numpy as np

from metercast.stream.calendar import DAY
from metercast.stream.ingest.clock_jumps import end_jump_at, has_never_jumped, is_muted, was_skipped
from metercast.stream.ingest.work import Work
from metercast.stream.jit import compiled
from metercast.stream.meters.channels import has_channel
from metercast.stream.meters.coverage import note_forecast, pass_over_origin
from metercast.stream.meters.history import kwh_at
from metercast.stream.meters.layout import HISTORY_HOURS, MeterState, Slot
from metercast.stream.meters.rules import Rules
from metercast.stream.meters.slots import is_complete, ring_of
from metercast.stream.readings import EXPORT, IMPORT
from metercast.stream.structs import Array
from metercast.stream.windows import Windows, write_window


@compiled
def trigger(meter: MeterState, work: Work, rules: Rules, out: Windows) -> None:
    """Write the meter's next window to `out`, unless it has no new hour that may be forecast from."""
    if meter.history.closed_hour <= meter.coverage.origin or _awaits_other_channel(meter):
        return
    ring = ring_of(meter, work.pool, rules)
    origin = _origin(meter, ring)
    if np.isnan(kwh_at(meter, origin)):
        return
    if is_muted(meter, origin):
        pass_over_origin(meter, origin)
    else:
        if origin >= rules.first_origin:
            write_window(meter, ring, rules, origin, out, work.counts.windows)
            work.counts.windows += 1
        note_forecast(meter, origin, rules.horizon)
    # A register's jump closes hours inside the gap. Once they are forecast from, the meter cannot go back past them.
    if was_skipped(meter, origin):
        end_jump_at(meter, origin)


@compiled
def _origin(meter: MeterState, ring: Array[Slot]) -> int:
    """Return the newest closed hour, or the last known one before it if the message ended in nulls or faults."""
    origin = meter.history.closed_hour
    if np.isnan(kwh_at(meter, origin)) and is_complete(meter, ring, origin):
        earliest = max(meter.coverage.origin + 1, origin - HISTORY_HOURS)
        while origin > earliest and np.isnan(kwh_at(meter, origin)):
            origin -= 1
    return origin


@compiled
def _awaits_other_channel(meter: MeterState) -> bool:
    """True on a new meter's first day with only import or only export. A delivery may bring all of one first."""
    has_only_one = has_channel(meter, IMPORT) != has_channel(meter, EXPORT)
    return has_only_one and has_never_jumped(meter) and meter.history.closed_hour - meter.jump.to_hour <= DAY
