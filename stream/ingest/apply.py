"""Readings into meter state, and out of it a window for each forecast that they trigger."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from metercast.stream.arrays import Ints, Record, Records
from metercast.stream.calendar import HOUR
from metercast.stream.ingest.backfill import backfill, can_backfill
from metercast.stream.ingest.clock_jumps import JUMP_HOURS, confirms_jump, hold_jump, hours_to_return, latest_hour
from metercast.stream.ingest.hour_closing import (
    DISCARDED,
    GAPS,
    PAGES,
    POSITION,
    WINDOWS,
    Work,
    close_through,
    go_back,
    move_to,
    settle_from,
)
from metercast.stream.ingest.intervals import follow_interval, hold, learn_interval, snap
from metercast.stream.ingest.registers.conversion import convert, convert_old
from metercast.stream.ingest.registers.detection import is_still_refused, only_rises
from metercast.stream.ingest.registers.raw_readings import MOST_PAGES, claim, keep, needs_log
from metercast.stream.ingest.triggers import trigger, write_window_from
from metercast.stream.jit import compiled, kernel
from metercast.stream.meters.history import note_weather
from metercast.stream.meters.layout import ENTRY, MAX_HELD, PAGE_SLOTS, SLOT, Rules
from metercast.stream.meters.slots import is_complete, place, ring_of, ring_pages
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import EARLIEST_START, ENERGY, EXPORT, LATEST_START, MAX_KWH, NET, Outcome, Readings
from metercast.stream.site import Site
from metercast.stream.windows import HOLIDAY_DAYS, Windows, empty_windows

_MOST_WINDOWS = MAX_HELD + 1  # that one reading can trigger, by releasing those held
_NEEDS_LOG = -1


@dataclass
class Receipt:
    """What became of a batch."""

    outcomes: Ints = field(default_factory=lambda: np.empty(0, np.uint8))  # an Outcome for each reading
    gaps: int = 0  # slots replaced because nothing came
    outliers: int = 0  # slots replaced because what came was faulty
    discarded: int = 0  # readings held earlier, and given up


class Ingest:
    def __init__(self, site: Site, first_origin: int = 0) -> None:
        self._site = site
        settings = site.settings
        # numba leaves out what `is None` rules out, so feeds of plain energy do not wait for the log's code to compile.
        self._with_log: bool | None = None
        self._rules = Rules(
            phase_s=site.calendar.phase_s,
            shifts=site.shifts,
            horizon=settings.horizon,
            correction_hours=settings.cleaning.correction_hours,
            outlier_factor=float(settings.cleaning.outlier_factor),
            sentinels=np.array(settings.cleaning.sentinels, np.float64),
            first_origin=first_origin,
        )

    def windows(self, store: MeterStore, readings: Readings, receipt: Receipt) -> Iterator[Windows]:
        """Apply the readings, yielding at most `batch_size` windows at a time. Fills in the receipt."""
        rows = store.rows_of(readings.meter_ids)
        facts = self._site.facts(readings.meter_ids)
        receipt.outcomes = np.empty(len(readings), np.uint8)
        counters = np.zeros(6, np.int64)
        counters[PAGES] = store.page_count
        while counters[POSITION] < len(readings):
            out = empty_windows(min(self._site.settings.batch_size, len(readings) + _MOST_WINDOWS))
            counters[WINDOWS] = 0
            while stop := _ingest(
                store.meters,
                Work(store.pages.view(SLOT), store.pages.view(ENTRY), counters),
                self._rules,
                readings.rows,
                rows,
                facts,
                receipt.outcomes,
                out,
                self._with_log,
            ):
                self._with_log = True if stop == _NEEDS_LOG else self._with_log
                store.reserve_pages(stop)
            store.page_count = int(counters[PAGES])
            receipt.gaps, receipt.outliers, receipt.discarded = counters[GAPS:].tolist()
            if counters[WINDOWS]:
                yield self._completed(out.take(slice(counters[WINDOWS])))

    def current_windows(self, store: MeterStore, rows: Ints) -> Windows:
        """As of each meter's latest origin, which must be a known hour."""
        out = empty_windows(len(rows))
        facts = self._site.facts([store.ids[row] for row in rows.tolist()])
        _write_windows(store.meters, store.pages.view(SLOT), self._rules, rows, facts, out)
        return self._completed(out)

    def _completed(self, windows: Windows) -> Windows:
        site = self._site
        windows.holidays[:] = site.is_holiday(windows.calendar, windows.local_hour, HOLIDAY_DAYS)
        if len(rows := np.flatnonzero(windows.station >= 0)):
            at_station = site.weather.last_day(windows.station[rows], windows.origin[rows], site.calendar.phase_s)
            windows.weather[rows] = np.where(np.isnan(windows.weather[rows]), at_station, windows.weather[rows])
        return windows


@kernel
def _write_windows(meters: Records, slots: Records, rules: Rules, rows: Ints, facts: Records, out: Windows) -> None:
    for index, row in enumerate(rows):
        meter = meters[row]
        _tell(meter, facts[index])
        write_window_from(meter, ring_of(meter, slots, rules), rules, int(meter.origin), out, index)
        out.row[index] = row
        out.trigger_hour[index] = meter.newest


@kernel
def _ingest(
    meters: Records,
    work: Work,
    rules: Rules,
    readings: Records,
    rows: Ints,
    facts: Records,
    outcomes: Ints,
    out: Windows,
    with_log: bool | None,
) -> int:
    """Go on until the readings end or `out` is full. Else returns the pages to reserve first, or _NEEDS_LOG."""
    counters = work.counters
    # Room for any ring and log that a reading may bring or release, so that it never stops half way.
    spare_pages = _MOST_WINDOWS * (2 * ring_pages(HOUR, rules) + MOST_PAGES)
    while counters[POSITION] < len(readings) and counters[WINDOWS] + _MOST_WINDOWS <= len(out.row):
        if (counters[PAGES] + spare_pages) * PAGE_SLOTS > len(work.slots):
            return int(counters[PAGES] + spare_pages)
        reading = readings[counters[POSITION]]
        first_window = counters[WINDOWS]
        row = rows[reading.meter]
        meter = meters[row]
        if with_log is None and needs_log(meter, reading):
            return _NEEDS_LOG
        _tell(meter, facts[reading.meter])
        outcome, released, may_go_back = _admit(meter, rules, reading, counters)
        # The held readings go first, and then this one if it was not held with them.
        for index in range(released + (outcome == Outcome.ACCEPTED)):
            current = meter.held[index] if index < released else reading
            result = _apply(meter, work, rules, current, may_go_back, with_log)
            if current.start == reading.start:
                outcome = result
            if current.ends_message and index < released:
                trigger(meter, work, rules, out)
        if reading.ends_message:
            trigger(meter, work, rules, out)
        for window in range(first_window, counters[WINDOWS]):
            out.row[window] = row
            out.trigger_hour[window] = meter.newest
        outcomes[counters[POSITION]] = outcome.value
        counters[POSITION] += 1
    return 0


@compiled
def _tell(meter: Record, facts: Record) -> None:
    meter.multiplier = facts.multiplier
    meter.calendar = facts.calendar
    meter.station = facts.station


@compiled
def _admit(meter: Record, rules: Rules, reading: Record, counters: Ints) -> tuple[Outcome, int, bool]:
    """Whether the reading may be applied now, how many held readings go before it, and whether the meter goes back."""
    if not EARLIEST_START <= reading.start < LATEST_START or abs(reading.value) > MAX_KWH:
        return Outcome.OUT_OF_RANGE, 0, False
    if is_still_refused(meter, reading):
        return Outcome.LIKELY_REGISTER, 0, False
    hour = (reading.start - rules.phase_s) // HOUR
    if reading.kind == ENERGY and not reading.interval_s:
        follow_interval(meter, reading.start)
        if not meter.learnt_interval_s:
            crowded = meter.held_count == MAX_HELD
            hold(meter, reading)
            if not learn_interval(meter):
                return Outcome.UNKNOWN_INTERVAL if crowded else Outcome.HELD, 0, False
            meter.held_count = 0
            return Outcome.HELD, MAX_HELD, False
    proof_hours = hours_to_return(meter, rules, reading, hour) if meter.jumped_from < hour < meter.jumped_to else -1
    if proof_hours < 0 and hour - meter.newest < JUMP_HOURS and not meter.held_count:
        return Outcome.ACCEPTED, 0, False
    return _admit_jump(meter, rules, reading, proof_hours, counters)


@compiled
def _admit_jump(
    meter: Record, rules: Rules, reading: Record, proof_hours: int, counters: Ints
) -> tuple[Outcome, int, bool]:
    hour = (reading.start - rules.phase_s) // HOUR
    held_hour = (meter.held[0].start - rules.phase_s) // HOUR
    latest = latest_hour(meter)
    held = int(meter.held_count)
    is_back = proof_hours >= 0
    jumps = is_back or (meter.slots_per_hour > 0 and hour - latest >= JUMP_HOURS)
    if jumps and confirms_jump(meter, reading.start) and is_back == (held_hour < latest):
        if proof_hours > 0 and hour - held_hour < proof_hours:
            return Outcome.ACCEPTED, 0, False
        meter.held_count = 0
        return Outcome.ACCEPTED, 0 if proof_hours > 0 else held, is_back
    # If the meter's clock has gone elsewhere, what was held had a wild stamp.
    if (jumps or hour > latest) and reading.start != meter.held[0].start:
        counters[DISCARDED] += held * (held_hour > latest)
        meter.held_count = 0
    if jumps:
        hold_jump(meter, reading)
    # One from the past is most often just late, so it is treated as such even while it is held.
    return Outcome.HELD if jumps and not is_back else Outcome.ACCEPTED, 0, False


@compiled
def _apply(
    meter: Record, work: Work, rules: Rules, reading: Record, may_go_back: bool, with_log: bool | None
) -> Outcome:
    is_energy = reading.kind == ENERGY
    offset_s = reading.start - rules.phase_s
    interval_s = int(reading.interval_s or meter.learnt_interval_s * is_energy)
    if is_energy and not interval_s:
        return Outcome.UNKNOWN_INTERVAL
    snapped = snap(offset_s, interval_s or 1)
    if snapped >= 0:
        offset_s = snapped
    elif is_energy:
        return Outcome.MISALIGNED
    hour = offset_s // HOUR
    is_plain = is_energy and reading.channel == NET
    if may_go_back and meter.jumped_from < hour < meter.jumped_to:
        go_back(meter, ring_of(meter, work.slots, rules), hour)
        if with_log is not None:
            keep(meter, work.entries, offset_s + rules.phase_s, -1)
    if hour < meter.newest - rules.correction_hours:
        if with_log is not None and not is_plain:
            return convert_old(meter, work, rules, reading, offset_s, interval_s * is_energy)
        if not (is_plain and can_backfill(meter, rules, reading, hour, interval_s)):
            return Outcome.TOO_LATE
        work.counters[DISCARDED] += backfill(meter, reading, offset_s, interval_s)
        return Outcome.LATE
    is_newest_energy = is_energy and reading.channel != EXPORT and hour >= meter.newest and not np.isnan(reading.value)
    if is_newest_energy and only_rises(meter, ring_of(meter, work.slots, rules), reading.value, hour):
        if with_log is not None:
            keep(meter, work.entries, 0, -1)
        return Outcome.LIKELY_REGISTER
    if with_log is not None:
        latest = latest_hour(meter)
        if not claim(meter, work.entries, rules, reading, hour):
            return Outcome.SUPERSEDED
        if not is_plain:
            return convert(meter, work, rules, reading, offset_s, interval_s * is_energy, latest)
    elif not np.isnan(reading.value):
        meter.heard[NET] = max(meter.heard[NET], hour)

    ring = move_to(meter, work, rules, hour, interval_s)
    note_weather(meter, reading, hour)
    if not place(meter, ring, rules, reading, offset_s, interval_s):
        return Outcome.REPEATED
    if hour <= meter.closed:
        settle_from(meter, ring, rules, hour)
        return Outcome.LATE
    if is_complete(meter, ring, hour):
        close_through(meter, ring, rules, hour, work.counters)
    return Outcome.ACCEPTED
