"""Readings into meter state, and out of it a window for each forecast that they trigger."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from stream.admission import (
    JUMP_HOURS,
    confirms_jump,
    follow_interval,
    hold,
    is_jump,
    is_muted,
    is_return,
    learn_interval,
    mute_since_jump,
    snap,
)
from stream.arrays import Ints, Record, Records, compiled, kernel
from stream.calendar import DAY, HOUR, Calendar
from stream.cleaning import settle_hour
from stream.history import is_estimated, kwh_at, note_weather, open_weather, push_hour, rewind_history, start_history
from stream.layout import HISTORY_HOURS, MAX_HELD, PAGE_SLOTS, SLOT, Rules
from stream.readings import EARLIEST_START, LATEST_START, MAX_KWH, Outcome, Readings
from stream.settings import EngineSettings
from stream.slots import (
    FILL_HOURS,
    LEVEL_HOURS,
    is_complete,
    move_ring,
    open_hour,
    place,
    ring_of,
    ring_pages,
    slots_needed,
)
from stream.store import MeterStore
from stream.windows import HOLIDAY_DAYS, Windows, empty_windows, write_window

# The counters that the kernel advances.
_POSITION, _WINDOWS, _PAGES, _GAPS, _OUTLIERS, _DISCARDED = range(6)
_MOST_WINDOWS = MAX_HELD + 1  # that one reading can trigger, by releasing those held


@dataclass
class Receipt:
    """What became of a batch."""

    outcomes: Ints = field(default_factory=lambda: np.empty(0, np.uint8))  # an Outcome for each reading
    gaps: int = 0  # slots replaced because nothing came
    outliers: int = 0  # slots replaced because what came was faulty
    discarded: int = 0  # readings held earlier, and given up


class Ingest:
    def __init__(self, settings: EngineSettings, calendar: Calendar, first_origin: int = 0) -> None:
        self._batch_size = settings.batch_size
        self._calendar = calendar
        self._rules = Rules(
            phase_s=calendar.phase_s,
            shifts=calendar.shifts,
            correction_hours=settings.cleaning.correction_hours,
            outlier_factor=float(settings.cleaning.outlier_factor),
            sentinels=np.array(settings.cleaning.sentinels, np.float64),
            first_origin=first_origin,
        )

    def windows(self, store: MeterStore, readings: Readings, receipt: Receipt) -> Iterator[Windows]:
        """Apply the readings, yielding at most `batch_size` windows at a time. Fills in the receipt."""
        rows = store.rows_of(readings.meter_ids)
        receipt.outcomes = np.empty(len(readings), np.uint8)
        counters = np.zeros(6, np.int64)
        counters[_PAGES] = store.page_count
        while counters[_POSITION] < len(readings):
            out = empty_windows(min(self._batch_size, len(readings) + _MOST_WINDOWS))
            counters[_WINDOWS] = 0
            while pages := _ingest(
                store.meters, store.pages.view(SLOT), self._rules, readings.rows, rows, receipt.outcomes, out, counters
            ):
                store.reserve_pages(pages)
            store.page_count = int(counters[_PAGES])
            receipt.gaps, receipt.outliers, receipt.discarded = counters[_GAPS:].tolist()
            if counters[_WINDOWS]:
                out = out.take(slice(counters[_WINDOWS]))
                out.holidays[:] = self._calendar.holidays[out.local_hour[:, None] // DAY + np.array(HOLIDAY_DAYS)]
                yield out


@kernel
def _ingest(
    meters: Records,
    slots: Records,
    rules: Rules,
    readings: Records,
    rows: Ints,
    outcomes: Ints,
    out: Windows,
    counters: Ints,
) -> int:
    """Go on until the readings end or `out` is full. Returns the pages to reserve first, if they ran short."""
    while counters[_POSITION] < len(readings) and counters[_WINDOWS] + _MOST_WINDOWS <= len(out.row):
        reading = readings[counters[_POSITION]]
        row = rows[reading.meter]
        meter = meters[row]
        # Room for any interval that this reading may bring or release, so that it never stops half way.
        pages = counters[_PAGES] + _MOST_WINDOWS * ring_pages(HOUR, rules)
        if pages * PAGE_SLOTS > len(slots):
            return int(pages)
        first_window = counters[_WINDOWS]
        outcome, released = _admit(meter, rules, reading, counters)
        # The held readings go first, and then this one if it was not held with them.
        for index in range(released + (outcome == Outcome.ACCEPTED)):
            current = meter.held[index] if index < released else reading
            result = _apply(meter, slots, rules, current, counters)
            if current.start == reading.start:
                outcome = result
            if current.ends_message and index < released:
                _trigger(meter, slots, rules, out, counters)
        if reading.ends_message:
            _trigger(meter, slots, rules, out, counters)
        for window in range(first_window, counters[_WINDOWS]):
            out.row[window], out.trigger_hour[window] = row, meter.newest
        outcomes[counters[_POSITION]] = outcome.value
        counters[_POSITION] += 1
    return 0


@compiled
def _admit(meter: Record, rules: Rules, reading: Record, counters: Ints) -> tuple[Outcome, int]:
    """Whether the reading may be applied now, and how many held readings are to be applied before it."""
    if not EARLIEST_START <= reading.start < LATEST_START or abs(reading.kwh) > MAX_KWH:
        return Outcome.OUT_OF_RANGE, 0
    if not reading.interval_s:
        follow_interval(meter, reading.start)
        if not meter.learnt_interval_s:
            crowded = meter.held_count == MAX_HELD
            hold(meter, reading)
            if not learn_interval(meter):
                return Outcome.UNKNOWN_INTERVAL if crowded else Outcome.HELD, 0
            meter.held_count = 0
            return Outcome.HELD, MAX_HELD
    hour = (reading.start - rules.phase_s) // HOUR
    jumps = is_jump(meter, rules, hour)
    if jumps and confirms_jump(meter, reading.start):
        meter.held_count = 0
        return Outcome.ACCEPTED, 1
    if jumps or hour > meter.newest:  # the meter's clock has gone elsewhere, so what was held had a wild stamp
        counters[_DISCARDED] += meter.held_count and (meter.held[0].start - rules.phase_s) // HOUR > meter.newest
        meter.held_count = 0
    if not jumps:
        return Outcome.ACCEPTED, 0
    hold(meter, reading)
    # One from the past is most often just too late, so it is reported as such even while it is held.
    return Outcome.HELD if hour > meter.newest else Outcome.TOO_LATE, 0


@compiled
def _apply(meter: Record, slots: Records, rules: Rules, reading: Record, counters: Ints) -> Outcome:
    interval_s = int(reading.interval_s or meter.learnt_interval_s)
    if not interval_s:
        return Outcome.UNKNOWN_INTERVAL
    offset_s = snap(reading.start - rules.phase_s, interval_s)
    if offset_s < 0:
        return Outcome.MISALIGNED
    hour = offset_s // HOUR
    is_first, goes_back = not meter.slots_per_hour, is_return(meter, rules, hour)
    if hour < meter.newest - rules.correction_hours and not goes_back:
        return Outcome.TOO_LATE

    slots_per_hour = slots_needed(meter, interval_s)
    if slots_per_hour != meter.slots_per_hour:
        counters[_PAGES] += move_ring(meter, slots, rules, counters[_PAGES], slots_per_hour)
    ring = ring_of(meter, slots, rules)
    if is_first:
        start_history(meter, hour)
    if goes_back:
        mute_since_jump(meter)
        rewind_history(meter, hour)
        meter.jumped_to = hour
    elif hour - meter.newest >= JUMP_HOURS:
        meter.jumped_from, meter.jumped_to, meter.origin = meter.newest, hour, hour - 1
    if goes_back or hour > meter.newest:
        _close_through(meter, ring, rules, hour - 1, counters)
        open_weather(meter, hour)
        open_hour(meter, ring, hour)
    note_weather(meter, reading, hour)
    if not place(meter, ring, rules, reading, offset_s, interval_s):
        return Outcome.REPEATED
    if hour <= meter.closed:
        # It can complete a new level that began earlier, and it changes the averages of later gaps.
        for changed in range(hour - LEVEL_HOURS, meter.closed + 1):
            settle_hour(meter, ring, rules, changed)
        return Outcome.LATE
    if is_complete(meter, ring, hour):
        _close_through(meter, ring, rules, hour, counters)
    return Outcome.ACCEPTED


@compiled
def _close_through(meter: Record, ring: Records, rules: Rules, last: int, counters: Ints) -> None:
    while meter.closed < last:
        if meter.closed > meter.newest + FILL_HOURS + HISTORY_HOURS:  # nothing is left to age
            meter.closed = last
            return
        push_hour(meter, rules)
        hour = int(meter.closed)
        if hour > meter.newest + FILL_HOURS:
            continue
        # Readings replaced lately are put back if this hour shows that they began a new level.
        doubt = False
        for earlier in range(hour - LEVEL_HOURS, hour):
            doubt |= is_estimated(meter, earlier)
            if doubt:
                settle_hour(meter, ring, rules, earlier)
        gaps, outliers = settle_hour(meter, ring, rules, hour)
        counters[_GAPS] += gaps
        counters[_OUTLIERS] += outliers


@compiled
def _trigger(meter: Record, slots: Records, rules: Rules, out: Windows, counters: Ints) -> None:
    if meter.closed > meter.origin and not np.isnan(kwh_at(meter, int(meter.closed))):
        if meter.closed >= rules.first_origin and not is_muted(meter, int(meter.closed)):
            write_window(meter, ring_of(meter, slots, rules), rules, out, counters[_WINDOWS])
            counters[_WINDOWS] += 1
        meter.origin = meter.closed
