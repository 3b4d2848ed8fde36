"""Every few days, a meter gives up the memory that it no longer needs."""

from metercast.stream.ingest.clock_jumps import is_far_from_home
from metercast.stream.ingest.registers.raw_readings import review_raw_readings
from metercast.stream.jit import compiled
from metercast.stream.meters.aside import drop_aside
from metercast.stream.meters.layout import MeterState
from metercast.stream.meters.rules import Rules
from metercast.stream.meters.slots import has_readings, is_due_for_review, note_length, review_ring
from metercast.stream.meters.store import PagePool


@compiled
def review_if_due(meter: MeterState, pool: PagePool, rules: Rules, slot_s: int) -> None:
    """Call this after each reading, with the slot that it needs."""
    note_length(meter, slot_s)
    if not has_readings(meter) or not is_due_for_review(meter, rules):
        return
    review_ring(meter, pool, rules)
    note_length(meter, slot_s)  # The reading will still be in the ring at the next review.
    review_raw_readings(meter, pool, rules)
    if meter.aside.closed_hour < meter.ring.newest_hour and not is_far_from_home(meter):
        drop_aside(meter, pool)
