"""One reading's way through the engine: admit, convert, store, clean, close the hour, trigger.

This file holds the order of the stages, and each stage is a module of its own. docs/engine.md gives their rules.
"""

from typing import Literal, TypeAlias

from metercast.stream.calendar import HOUR
from metercast.stream.ingest.admission import admit
from metercast.stream.ingest.backfill import backfill_converted, backfill_energy, can_backfill_raw
from metercast.stream.ingest.cleaning import clean_again_from, flags_of
from metercast.stream.ingest.held import clear_held
from metercast.stream.ingest.hour_closing import advance_to, close_if_complete, resume_after_silence
from metercast.stream.ingest.placement import place
from metercast.stream.ingest.registers.conversion import convert, convert_old_hours, flags_of_converted, is_void
from metercast.stream.ingest.registers.raw_readings import is_raw, keep_raw_reading
from metercast.stream.ingest.triggers import trigger
from metercast.stream.ingest.work import Timing, Work
from metercast.stream.jit import compiled, inlined
from metercast.stream.meters.layout import MAX_HELD, NEVER, MeterState
from metercast.stream.meters.recent_weather import note_weather
from metercast.stream.meters.rules import Rules
from metercast.stream.meters.slots import EMPTY, oldest_correctable_hour, ring_of, store_converted, store_received
from metercast.stream.readings import Outcome, Reading
from metercast.stream.windows import Windows

MOST_WINDOWS = MAX_HELD + 1  # that one reading can trigger, by releasing those that were held

# None says that every reading is net interval energy. numba leaves out a branch that `is None` rules out, so such a
# feed does not wait for the conversion to compile. False would not have that effect.
NeedsConversion: TypeAlias = Literal[True] | None


@inlined
def ingest_reading(
    meter: MeterState, reading: Reading, work: Work, rules: Rules, out: Windows, converts: NeedsConversion
) -> Outcome:
    """Take a reading through every stage, and write a window to `out` for each forecast that it triggers."""
    # Admit. The reading may have to wait, or it may be the one that held readings were waiting for.
    admission = admit(meter, reading, work, rules)
    outcome = admission.outcome
    if admission.releases_held:
        for held in meter.held.readings[: meter.held.count]:
            held_outcome = _route(meter, held, work, rules, admission.goes_back, converts)
            if held.start == reading.start:
                outcome = held_outcome
            if held.ends_message:
                trigger(meter, work, rules, out)
        clear_held(meter)

    # Place it in time, then convert, store, clean and close the hour.
    if admission.outcome == Outcome.ACCEPTED:
        outcome = _route(meter, reading, work, rules, admission.goes_back, converts)

    # Trigger.
    if reading.ends_message:
        trigger(meter, work, rules, out)
    return outcome


@compiled
def _route(
    meter: MeterState, reading: Reading, work: Work, rules: Rules, goes_back: bool, converts: NeedsConversion
) -> Outcome:
    """Place an admitted reading in time, and send it one of four ways, by its kind and its age."""
    placement = place(meter, reading, work, rules, goes_back)
    if placement.outcome != Outcome.ACCEPTED:
        return placement.outcome
    timing = placement.timing
    if converts is not None and is_raw(reading):
        if placement.is_past_correcting:
            return _backfill_raw(meter, reading, work, rules, timing)
        resume_after_silence(meter, reading, work, rules, timing, placement.previous_hour)
        return _apply_raw(meter, reading, work, rules, timing)
    if placement.is_past_correcting:
        return backfill_energy(meter, reading, work, rules, timing)
    return _apply_energy(meter, reading, work, rules, timing)


@inlined
def _apply_energy(meter: MeterState, reading: Reading, work: Work, rules: Rules, timing: Timing) -> Outcome:
    """Apply net interval energy, which is what most meters send. It needs no converting."""
    # The first reading of an hour opens it, and closes any earlier one that never became complete.
    ring = advance_to(meter, work, rules, timing.hour, timing.length_s)

    # Store.
    note_weather(meter, reading, timing.hour)
    flags = flags_of(reading, rules, timing.length_s)
    if not store_received(meter, ring, timing.offset_s, timing.length_s, reading.value, flags):
        return Outcome.REPEATED

    # Clean the closed hours that a late reading has changed.
    if timing.hour <= meter.history.closed_hour:
        clean_again_from(meter, ring, rules, timing.hour)
        return Outcome.LATE

    # Close the hour, which includes cleaning it.
    close_if_complete(meter, ring, rules, timing.hour, work.counts)
    return Outcome.ACCEPTED


@inlined
def _apply_raw(meter: MeterState, reading: Reading, work: Work, rules: Rules, timing: Timing) -> Outcome:
    """Apply a register's total, a power sample, or the energy of one channel."""
    # Convert it, with its neighbours, to intervals of net energy.
    if is_void(reading, rules, timing):
        return Outcome.ACCEPTED
    outcome = keep_raw_reading(meter, reading, work.pool, rules, timing)
    if outcome != Outcome.ACCEPTED:
        return outcome
    intervals = convert(meter, reading, work.pool, rules, timing)

    # Store them. Each hour is closed as it becomes complete, since they may span more time than the ring.
    first_late_hour = NEVER
    for number, interval in enumerate(intervals.tallies):
        offset_s = intervals.offset_s + number * intervals.length_s
        hour = offset_s // HOUR
        flags = flags_of_converted(interval)
        if flags == EMPTY and hour > meter.ring.newest_hour:
            continue
        ring = advance_to(meter, work, rules, hour, intervals.length_s)
        changed = store_converted(meter, ring, offset_s, intervals.length_s, interval.kwh, flags)
        if hour > meter.history.closed_hour:
            close_if_complete(meter, ring, rules, hour, work.counts)
        elif changed and first_late_hour == NEVER:
            first_late_hour = hour

    # Clean the closed hours that have changed.
    oldest_hour = oldest_correctable_hour(meter, rules)
    if first_late_hour != NEVER:
        clean_again_from(meter, ring_of(meter, work.pool, rules), rules, max(first_late_hour, oldest_hour))
    if timing.hour <= oldest_hour:  # The reading may mark the end of an hour that is too old to correct.
        backfill_converted(meter, rules, timing.hour, convert_old_hours(meter, work.pool, rules, timing.hour))
    note_weather(meter, reading, min(timing.hour, meter.ring.newest_hour))
    return Outcome.ACCEPTED if first_late_hour == NEVER else Outcome.LATE


@inlined
def _backfill_raw(meter: MeterState, reading: Reading, work: Work, rules: Rules, timing: Timing) -> Outcome:
    """Convert a raw reading that is too old to correct anything, and fill empty hours of the history with it."""
    if not can_backfill_raw(meter, reading, rules, timing):
        return Outcome.TOO_LATE
    outcome = keep_raw_reading(meter, reading, work.pool, rules, timing)
    if outcome != Outcome.ACCEPTED:
        return outcome
    backfill_converted(meter, rules, timing.hour, convert_old_hours(meter, work.pool, rules, timing.hour))
    return Outcome.LATE
