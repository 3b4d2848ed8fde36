"""The stage that closes hours. An hour closes once all its slots are in, or when a reading of a later hour comes."""

from metercast.stream.calendar import HOUR
from metercast.stream.ingest.cleaning import clean_changed_hours, clean_new_hour
from metercast.stream.ingest.clock_jumps import FAR_HOURS, JUMP_HOURS, end_jump_at, is_far_from_home, note_jump
from metercast.stream.ingest.registers.raw_readings import coarsest_slot_s, drop_raw_readings_from
from metercast.stream.ingest.work import Counts, Timing, Work
from metercast.stream.jit import compiled, inlined
from metercast.stream.meters.aside import move_history
from metercast.stream.meters.channels import excuse_silence, is_live, rewind_channels
from metercast.stream.meters.coverage import pass_over_origin
from metercast.stream.meters.history import add_to_profile, push_hour, start_history
from metercast.stream.meters.layout import HISTORY_HOURS, NEVER, MeterState, Slot
from metercast.stream.meters.recent_weather import turn_weather
from metercast.stream.meters.rules import Rules, hour_of
from metercast.stream.meters.slots import (
    FILL_HOURS,
    fit_ring,
    has_readings,
    is_complete,
    note_cleaned,
    ring_of,
    turn_ring,
)
from metercast.stream.meters.store import PagePool
from metercast.stream.readings import EXPORT, IMPORT, REGISTER, Reading
from metercast.stream.structs import Array


@compiled
def advance_to(meter: MeterState, work: Work, rules: Rules, hour: int, interval_s: int) -> Array[Slot]:
    """Return the meter's ring, ready for a reading of this hour and length. A new hour closes all before it."""
    if not has_readings(meter):
        start_history(meter, hour)
    fit_ring(meter, work.pool, rules, interval_s)
    if hour > meter.ring.newest_hour:
        _open_hour(meter, work, rules, hour)
    return ring_of(meter, work.pool, rules)


@compiled
def _open_hour(meter: MeterState, work: Work, rules: Rules, hour: int) -> None:
    ring = ring_of(meter, work.pool, rules)
    newest_hour = meter.ring.newest_hour
    is_far = newest_hour != NEVER and hour - newest_hour >= FAR_HOURS
    passes_aside = newest_hour < meter.aside.closed_hour < hour  # The meter had gone back for a backlog.
    _close_through(meter, ring, rules, min(hour - 1, newest_hour + FILL_HOURS), work.counts)
    if meter.history.closed_hour < hour - 1 or passes_aside:
        _skip_to(meter, work.pool, rules, hour - 1, is_far or passes_aside)
    if hour - newest_hour >= JUMP_HOURS or passes_aside:
        note_jump(meter, newest_hour, hour)
        pass_over_origin(meter, hour - 1)
    turn_weather(meter, hour)
    turn_ring(meter, ring, hour)


@compiled
def _skip_to(meter: MeterState, pool: PagePool, rules: Rules, last_hour: int, uses_aside: bool) -> None:
    """Close hours that are too far into a gap to be filled."""
    closed_hour = meter.history.closed_hour
    if not uses_aside:
        for _ in range(last_hour - closed_hour):
            push_hour(meter, rules)
        return
    for hour in range(closed_hour + 1 - HISTORY_HOURS, min(closed_hour, last_hour - HISTORY_HOURS) + 1):
        add_to_profile(meter, rules, hour)
    move_history(meter, pool, last_hour, not is_far_from_home(meter))


@inlined
def close_if_complete(meter: MeterState, ring: Array[Slot], rules: Rules, hour: int, counts: Counts) -> None:
    if is_complete(meter, ring, hour):
        _close_through(meter, ring, rules, hour, counts)


@compiled
def _close_through(meter: MeterState, ring: Array[Slot], rules: Rules, last_hour: int, counts: Counts) -> None:
    clean_changed_hours(meter, ring, rules)  # New hours are judged by the old, and the ring is about to turn.
    for hour in range(meter.history.closed_hour + 1, last_hour + 1):
        push_hour(meter, rules)
        clean_new_hour(meter, ring, rules, hour, counts)


@compiled
def go_back_to(meter: MeterState, pool: PagePool, rules: Rules, start: int) -> None:
    """Put aside what a wrong clock has put at this time and after it, and take up the history from before."""
    hour = hour_of(rules, start)
    if hour <= meter.ring.newest_hour:  # If not, one channel jumped alone, and the slots never followed it.
        note_cleaned(meter)
        pass_over_origin(meter, hour - 1)
        is_latest = meter.history.closed_hour > meter.aside.closed_hour  # A backlog may take it back several times.
        move_history(meter, pool, hour - 1, is_latest)
        turn_weather(meter, hour)
        turn_ring(meter, ring_of(meter, pool, rules), hour)
    end_jump_at(meter, hour)
    rewind_channels(meter, hour)
    drop_raw_readings_from(meter, pool, start)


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
    if reading.kind == REGISTER and has_readings(meter) and silent_hours < HISTORY_HOURS:
        # The register's energy will be spread over the gap, so its hours stay open. The clock may still be wrong.
        note_jump(meter, previous_hour, timing.hour)
    else:
        advance_to(meter, work, rules, timing.hour, coarsest_slot_s(timing.length_s) if timing.length_s else HOUR)
    # An outage of the whole meter does not show that one of its channels has ended.
    for channel in (IMPORT, EXPORT):
        if meter.channels.newest_hour[channel] < timing.hour and is_live(meter, rules, channel, previous_hour):
            excuse_silence(meter, channel, silent_hours - JUMP_HOURS)
