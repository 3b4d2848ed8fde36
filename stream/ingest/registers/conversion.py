"""A register total, a power sample or one channel's reading: into the meter's log, and from there into its slots.

Slots are worked out afresh from the log, so the order in which readings arrive does not change them.
"""

import numpy as np

from metercast.stream.arrays import Record, Records
from metercast.stream.calendar import HOUR
from metercast.stream.ingest.backfill import has_room, is_believable
from metercast.stream.ingest.clock_jumps import JUMP_HOURS
from metercast.stream.ingest.hour_closing import PAGES, Work, close_through, move_to, settle_from
from metercast.stream.ingest.registers.integration import LONGEST_GAP_S, LONGEST_STEP_S, TALLY, integrate, slot_for
from metercast.stream.ingest.registers.raw_readings import MOST_PAGES, insert, is_heard, log_of, make_room
from metercast.stream.jit import compiled
from metercast.stream.meters.history import note_weather, set_hour
from metercast.stream.meters.layout import ESTIMATE, HISTORY_HOURS, PAGE_ENTRIES, RECEIVED, Rules
from metercast.stream.meters.slots import is_complete, is_sentinel, overwrite
from metercast.stream.readings import CHANNELS, ENERGY, EXPORT, IMPORT, NET, REGISTER, Outcome

NEIGHBOURS = 4  # entries either side of a new one, whose slots it may change
CROWDED = MOST_PAGES * PAGE_ENTRIES // 2  # a log with more entries may not reach back over the correction window


@compiled
def convert(
    meter: Record, work: Work, rules: Rules, reading: Record, offset_s: int, interval_s: int, latest: int
) -> Outcome:
    """The reading lies `offset_s` after hour 0, and those before it reached hour `latest`. Only energy has a length."""
    hour = offset_s // HOUR
    start = offset_s + rules.phase_s
    if hour - latest >= JUMP_HOURS or not meter.slots_per_hour:
        if reading.kind == REGISTER and meter.slots_per_hour and hour - latest <= LONGEST_GAP_S // HOUR:
            meter.jumped_from, meter.jumped_to = latest, hour  # its energy is spread, but the clock may be wrong
        else:
            move_to(meter, work, rules, hour, interval_s or HOUR)
        for channel in (IMPORT, EXPORT):  # an outage of the whole meter does not show that one channel has ended
            if meter.heard[channel] < hour and is_heard(meter, rules, channel, latest):
                meter.heard[channel] += hour - latest - JUMP_HOURS
    # Netted or integrated, an error code could no longer be told from a load.
    if is_sentinel(reading.value, interval_s or HOUR, rules) or (np.isnan(reading.value) and reading.kind != ENERGY):
        return Outcome.ACCEPTED
    work.counters[PAGES] += make_room(meter, work.entries, rules, start, work.counters[PAGES])
    if meter.log_count > CROWDED and start < log_of(meter, work.entries)[0].start:
        return Outcome.TOO_LATE
    index = insert(meter, work.entries, reading, start, interval_s, rules.phase_s)
    if index < 0:
        return Outcome.REPEATED
    is_late = _derive(meter, work, rules, index, reading.kind)
    if hour <= meter.newest - rules.correction_hours:  # it may bound the newest hour that has no slots
        _fill_around(meter, work, rules, hour)
    note_weather(meter, reading, min(hour, meter.newest))
    return Outcome.LATE if is_late else Outcome.ACCEPTED


@compiled
def convert_old(meter: Record, work: Work, rules: Rules, reading: Record, offset_s: int, interval_s: int) -> Outcome:
    """A reading too old for the slots may still fill the hour that it lies in, or a neighbour that it bounds."""
    hour = offset_s // HOUR
    start = offset_s + rules.phase_s
    is_known = meter.heard[reading.channel] and meter.kinds[reading.channel] == reading.kind
    is_wanted = _is_open(meter, hour) or (reading.kind != ENERGY and _is_open(meter, hour - 1))
    is_void = np.isnan(reading.value) or is_sentinel(reading.value, interval_s or HOUR, rules)
    if not (is_known and is_wanted) or is_void or meter.log_count >= CROWDED:
        return Outcome.TOO_LATE
    work.counters[PAGES] += make_room(meter, work.entries, rules, start, work.counters[PAGES])
    if insert(meter, work.entries, reading, start, interval_s, rules.phase_s) < 0:
        return Outcome.REPEATED
    _fill_around(meter, work, rules, hour)
    return Outcome.LATE


@compiled
def _fill_around(meter: Record, work: Work, rules: Rules, hour: int) -> None:
    """Straight into the history."""
    first_s = (hour - 1) * HOUR + rules.phase_s
    end_s = min(hour + 2, meter.newest - rules.correction_hours) * HOUR + rules.phase_s
    for number, tally in enumerate(_net(meter, log_of(meter, work.entries), rules, first_s, end_s, HOUR, True)):
        kwh = tally.kwh * meter.multiplier
        filled = hour - 1 + number
        is_open = has_room(meter, filled, True) if tally.estimated else _is_open(meter, filled)
        if is_open and not tally.covered_s and is_believable(meter, rules, kwh, HOUR):
            set_hour(meter, filled, kwh, tally.estimated)
            if filled == hour:
                meter.filling_hour = hour
                meter.filling_kwh = 0
                meter.filling_minutes = 0


@compiled
def _is_open(meter: Record, hour: int) -> bool:
    """One sample can cover the hour being filled and the next, so these stay open for the rest of theirs."""
    is_filling = 0 <= hour - meter.filling_hour <= 1 and meter.closed - hour < HISTORY_HOURS
    return bool(is_filling or has_room(meter, hour, False))


@compiled
def _derive(meter: Record, work: Work, rules: Rules, index: int, kind: int) -> bool:
    """Write the slots that the log's entry at `index` may have changed. Returns whether a closed hour did."""
    log = log_of(meter, work.entries)
    if log[0].start == log[-1].start and log[0].channel != NET and len(log) == 1:
        return False  # the other channel may be about to follow
    slot_s, is_channels_first = _slot_s(meter, log, index, kind)
    whole = kind == REGISTER or is_channels_first
    first_s = log[0 if whole else max(index - NEIGHBOURS, 0)].start - rules.phase_s
    last = log[-1 if whole else min(index + NEIGHBOURS, len(log) - 1)]
    end_s = min(last.start + last.interval_s + slot_s - 1, log[-1].start + log[-1].interval_s) - rules.phase_s
    end_s = end_s // slot_s * slot_s
    first_s = max(first_s, (meter.newest - rules.correction_hours) * HOUR, end_s - 2 * LONGEST_GAP_S) // slot_s * slot_s
    if end_s <= first_s:
        return False

    slots = _net(meter, log, rules, first_s + rules.phase_s, end_s + rules.phase_s, slot_s, False)
    first_late = 1 << 40
    for number, slot in enumerate(slots):
        offset_s = first_s + number * slot_s
        hour = offset_s // HOUR
        flags = (RECEIVED | ESTIMATE * slot.estimated) * (slot.covered_s == 0)
        if flags or hour <= meter.newest:
            ring = move_to(meter, work, rules, hour, slot_s)
            if overwrite(meter, ring, offset_s, slot_s, slot.kwh, flags) and hour <= meter.closed:
                first_late = min(first_late, hour)
            if hour > meter.closed and is_complete(meter, ring, hour):
                close_through(meter, ring, rules, hour, work.counters)
    if first_late <= meter.closed:
        ring = move_to(meter, work, rules, meter.newest, slot_s)
        settle_from(meter, ring, rules, max(first_late, meter.newest - rules.correction_hours))
    return bool(first_late <= meter.closed)


@compiled
def _slot_s(meter: Record, log: Records, index: int, kind: int) -> tuple[int, bool]:
    """The length of slots to work out, and whether the entry is its channel's earliest."""
    entry = log[index]
    step_s = HOUR
    is_first = True
    for direction in (-1, 1):
        other = index + direction
        while 0 <= other < len(log) and log[other].channel != entry.channel:
            other += direction
        if 0 <= other < len(log):
            step_s = min(step_s, direction * log[other].start - direction * entry.start)
            is_first &= direction > 0
    wanted_s = entry.interval_s if kind == ENERGY else slot_for(step_s)
    have_s = HOUR // meter.slots_per_hour
    return np.gcd(wanted_s, have_s if kind == ENERGY or have_s >= 900 else 900), is_first


@compiled
def _net(meter: Record, log: Records, rules: Rules, first_s: int, end_s: int, slot_s: int, is_old: bool) -> Records:
    """TALLY slots whose `covered_s` is 0 if every channel that the meter then had is there in full.

    For old slots, the log no longer shows when a channel began.
    """
    slots = np.zeros((end_s - first_s) // slot_s, TALLY)
    newest = max(meter.heard[0], meter.heard[1], meter.heard[2])
    expected = np.zeros(len(slots), np.int64)
    own = np.empty(len(log), log.dtype)
    for channel in range(len(CHANNELS)):
        if not meter.heard[channel]:
            continue
        kind = meter.kinds[channel]
        count = 0
        begins_s = first_s if is_old else end_s
        ends_s = end_s
        for entry in log:
            if entry.channel == channel:
                begins_s = min(begins_s, entry.start)
                if kind == REGISTER or first_s - LONGEST_STEP_S <= entry.start <= end_s + LONGEST_STEP_S:
                    own[count] = entry
                    count = count + 1
        if not is_heard(meter, rules, channel, newest):
            ends_s = (meter.heard[channel] + 1) * HOUR + rules.phase_s
        expected[max(begins_s - first_s, 0) // slot_s : max(ends_s - first_s, 0) // slot_s] += slot_s
        if count:
            integrate(own[:count], kind, first_s, slot_s, slots, kind == REGISTER and (meter.hours < 0).any())
    for number, seconds in enumerate(expected):
        slots[number].covered_s = seconds - slots[number].covered_s if seconds else 1
    return slots
