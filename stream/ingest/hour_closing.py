"""The stage that closes hours. An hour closes once all its slots are in, or when a reading of a later hour comes."""

from metercast.stream.calendar import HOUR
from metercast.stream.ingest.cleaning import clean_new_hour
from metercast.stream.ingest.clock_jumps import JUMP_HOURS, note_jump
from metercast.stream.ingest.work import Counts, Timing, Work
from metercast.stream.jit import compiled, inlined
from metercast.stream.meters.channels import excuse_silence, is_live
from metercast.stream.meters.coverage import pass_over_origin
from metercast.stream.meters.history import push_hour, skip_history_to, start_history
from metercast.stream.meters.layout import HISTORY_HOURS, MeterState, Slot
from metercast.stream.meters.recent_weather import turn_weather
from metercast.stream.meters.rules import Rules
from metercast.stream.meters.slots import FILL_HOURS, fit_ring, has_readings, is_complete, ring_of, turn_ring
from metercast.stream.readings import EXPORT, IMPORT, REGISTER, Reading
from metercast.stream.structs import Array


@compiled
def advance_to(meter: MeterState, work: Work, rules: Rules, hour: int, interval_s: int) -> Array[Slot]:
    """Return the meter's ring, ready for a reading of this hour and length. A new hour closes all before it."""
    if not has_readings(meter):
        start_history(meter, hour)
    fit_ring(meter, work.pool, rules, interval_s)
    ring = ring_of(meter, work.pool, rules)
    if hour - meter.ring.newest_hour >= JUMP_HOURS:
        note_jump(meter, meter.ring.newest_hour, hour)
        pass_over_origin(meter, hour - 1)
    if hour > meter.ring.newest_hour:
        _close_through(meter, ring, rules, hour - 1, work.counts)
        turn_weather(meter, hour)
        turn_ring(meter, ring, hour)
    return ring


@inlined
def close_if_complete(meter: MeterState, ring: Array[Slot], rules: Rules, hour: int, counts: Counts) -> None:
    if is_complete(meter, ring, hour):
        _close_through(meter, ring, rules, hour, counts)


@compiled
def _close_through(meter: MeterState, ring: Array[Slot], rules: Rules, last_hour: int, counts: Counts) -> None:
    last_filled_hour = meter.ring.newest_hour + FILL_HOURS
    for hour in range(meter.history.closed_hour + 1, last_hour + 1):
        if hour - HISTORY_HOURS > last_filled_hour + 1:  # Nothing is left to move into the profile.
            skip_history_to(meter, last_hour)
            return
        push_hour(meter, rules)
        if hour <= last_filled_hour:
            clean_new_hour(meter, ring, rules, hour, counts)


@compiled
def resume_after_silence(
    meter: MeterState, reading: Reading, work: Work, rules: Rules, timing: Timing, previous_hour: int
) -> None:
    """Move the meter on to a raw reading that is its first, or comes long after `previous_hour`.

    Any other raw reading moves the meter only through the intervals that it is converted to.
    """
    silent_hours = timing.hour - previous_hour
    if has_readings(meter) and silent_hours < JUMP_HOURS:
        return
    if reading.kind == REGISTER and has_readings(meter) and silent_hours <= HISTORY_HOURS:
        # The register's energy will be spread over the gap, so its hours stay open. The clock may still be wrong.
        note_jump(meter, previous_hour, timing.hour)
    else:
        advance_to(meter, work, rules, timing.hour, timing.length_s if timing.length_s else HOUR)
    # An outage of the whole meter does not show that one of its channels has ended.
    for channel in (IMPORT, EXPORT):
        if meter.channels.newest_hour[channel] < timing.hour and is_live(meter, rules, channel, previous_hour):
            excuse_silence(meter, channel, silent_hours - JUMP_HOURS)
