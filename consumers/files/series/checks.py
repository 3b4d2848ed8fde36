"""Refusing series whose stamps or values contradict how they were read. They would give plausible, wrong forecasts."""

from typing import Protocol

import numpy as np

from metercast.consumers.files.rows import bounds_of
from metercast.consumers.settings import FileSettings
from metercast.stream.arrays import Flags, Floats, Ints, Record, Records
from metercast.stream.calendar import HOUR
from metercast.stream.errors import InputError
from metercast.stream.ingest.intervals import COARSER_STEPS, JITTER
from metercast.stream.ingest.registers.detection import REGISTER_RISES, follow_rise
from metercast.stream.jit import kernel
from metercast.stream.meters.layout import METER, MeterState
from metercast.stream.readings import ENERGY, EXPORT, REGISTER
from metercast.stream.structs import Array

MOST_REPEATS = 0.05  # as a share of a series' rows; more repeated stamps than this are not corrections
FEWEST_STEPS = 3  # a shorter series cannot contradict --interval
_ANY_HOUR = 1  # Only how often a series rises counts here, and not when.

# What is counted in each series. A step is the time from one stamp to the next different one.
_STAMP_COUNTS = np.dtype(
    [
        ("steps", "<i8"),
        ("short_steps", "<i8"),  # shorter than --interval
        ("long_steps", "<i8"),
        ("even_steps", "<i8"),  # as long as the step before
        ("repeats", "<i8"),  # rows with the stamp of the row before
        ("conflicts", "<i8"),  # repeats with another value
        ("first_repeat", "<i8"),  # its index among all the rows
    ]
)
_VALUE_COUNTS = np.dtype(
    [
        ("changes", "<i8"),
        ("rises", "<i8"),
        ("new_highs", "<i8"),  # in climbs that are long enough for the engine to take them for a register's
        ("falls", "<i8"),  # by over 1%, and not to zero
        ("resets", "<i8"),  # falls to under a quarter
    ]
)


class Origins(Protocol):
    """Knows which file and line each row came from."""

    def error(self, row: Record, problem: str) -> InputError:
        """Return an error that names the row's file and line."""

    def difference(self, row: Record, other: Record) -> str | None:
        """Return advice about what tells two rows with one stamp apart, or None if nothing does."""


def refuse(rows: Records, is_wrong: Flags, origins: Origins, problem: str) -> None:
    """Raise an error about the first wrong row, if there is one."""
    if is_wrong.any():
        raise origins.error(rows[is_wrong.argmax()], problem)


def check_series(rows: Records, series: Ints, settings: FileSettings, origins: Origins) -> None:
    """Raise an error if a series contradicts the settings. The rows are in order of series and start."""
    readings = rows["reading"]
    starts = readings["start"].copy()
    values = readings["value"].copy()
    np.abs(values, out=values, where=readings["channel"] == EXPORT)
    # Series n has the rows from bounds[n] up to bounds[n + 1].
    bounds = bounds_of(series)
    first_rows = rows[bounds[:-1]]

    stamp_counts = np.zeros(len(first_rows), _STAMP_COUNTS)
    _count_stamps(bounds, starts, values, settings.interval_s, stamp_counts)
    _check_repeats(rows, stamp_counts, np.diff(bounds), origins)
    if settings.interval_s:
        _check_interval(first_rows, stamp_counts, settings.interval_s, origins)

    value_counts = np.zeros(len(first_rows), _VALUE_COUNTS)
    _count_values(bounds, values, np.zeros(len(first_rows), METER), value_counts)
    if settings.cumulative:
        _check_is_register(first_rows, value_counts, origins)
    elif "cumulative" not in settings.model_fields_set:
        spans_s = starts[bounds[1:] - 1] - starts[bounds[:-1]]
        _check_is_not_register(first_rows, value_counts, spans_s, origins)


def _check_repeats(rows: Records, counts: Records, series_lengths: Ints, origins: Origins) -> None:
    """Refuse a series whose stamps keep repeating, which is probably several series read as one."""
    allowed = np.maximum(MOST_REPEATS * series_lengths, COARSER_STEPS)
    conflicting = counts["first_repeat"][counts["conflicts"] > allowed]
    if len(conflicting):
        _refuse_if_told_apart(rows, conflicting[0], origins)
        advice = "if the file holds several meters, name their column with --meter-column"
        raise origins.error(rows[conflicting[0]], f"stamps keep repeating with other values; {advice}")
    # Overlapping exports repeat their rows harmlessly, but then no other column differs.
    repeating = counts["first_repeat"][counts["repeats"] > allowed]
    if len(repeating):
        _refuse_if_told_apart(rows, repeating[0], origins)


def _refuse_if_told_apart(rows: Records, repeat: int, origins: Origins) -> None:
    if advice := origins.difference(rows[repeat], rows[repeat - 1]):
        raise origins.error(rows[repeat], f"stamps keep repeating, {advice}")


def _check_interval(first_rows: Records, counts: Records, interval_s: int, origins: Origins) -> None:
    readings = first_rows["reading"]
    steps = counts["steps"]
    is_checked = (readings["interval_s"] == interval_s) & (readings["kind"] != REGISTER) & (steps >= FEWEST_STEPS)

    is_closer = counts["short_steps"] > steps / 2
    problem = "the stamps are closer together than --interval, so readings would overlap; leave it out"
    refuse(first_rows, is_checked & is_closer, origins, problem)

    is_further = (counts["long_steps"] == steps) & (counts["even_steps"] > steps / 2)
    problem = "the stamps are always further apart than --interval; leave it out. Daily totals cannot be used"
    refuse(first_rows, is_checked & is_further, origins, problem)


def _check_is_register(first_rows: Records, counts: Records, origins: Origins) -> None:
    keeps_falling = (counts["falls"] >= COARSER_STEPS) & (counts["falls"] > 0.2 * counts["changes"])
    problem = "these values keep falling, as no register's do; leave out --cumulative"
    refuse(first_rows, keeps_falling & (first_rows["reading"]["kind"] == REGISTER), origins, problem)


def _check_is_not_register(first_rows: Records, counts: Records, spans_s: Ints, origins: Origins) -> None:
    readings = first_rows["reading"]
    changes = counts["changes"]
    rises = counts["rises"]
    climbs = (counts["new_highs"] >= REGISTER_RISES) & (counts["new_highs"] > 0.8 * changes)
    # Some registers start again each day or month, and so set few new highs.
    nearly_always_rises = (rises >= REGISTER_RISES) & (rises > 0.9 * changes)
    restarts = nearly_always_rises & (counts["resets"] >= (changes - rises) / 2)
    is_register = (climbs | restarts) & (readings["kind"] == ENERGY)

    problem = "only ever rise or start again, as a register's do; pass --cumulative"
    is_export = readings["channel"] == EXPORT
    refuse(first_rows, is_register & ~is_export, origins, f"this meter's values {problem}, or --set cumulative=false")
    outlasts_a_morning = spans_s > 12 * HOUR  # solar export rises all morning
    problem = f"the export's values {problem} if the import is one too"
    refuse(first_rows, is_register & outlasts_a_morning, origins, problem)


@kernel
def _count_stamps(bounds: Ints, starts: Ints, values: Floats, interval_s: int, all_counts: Records) -> None:
    for series, counts in enumerate(all_counts):
        previous_step_s = 0
        for index in range(bounds[series] + 1, bounds[series + 1]):
            step_s = starts[index] - starts[index - 1]
            if step_s != 0:
                counts.steps += 1
                counts.short_steps += step_s < interval_s * (1 - JITTER)
                counts.long_steps += step_s > interval_s * (1 + JITTER)
                counts.even_steps += abs(step_s - previous_step_s) <= JITTER * step_s
                previous_step_s = step_s
            else:
                if counts.repeats == 0:
                    counts.first_repeat = index
                counts.repeats += 1
                both_missing = np.isnan(values[index]) and np.isnan(values[index - 1])
                counts.conflicts += values[index] != values[index - 1] and not both_missing


@kernel
def _count_values(bounds: Ints, values: Floats, meters: Array[MeterState], all_counts: Records) -> None:
    for series, counts in enumerate(all_counts):
        meter = meters[series]
        climb = 0  # new highs that are not counted yet
        previous = np.nan  # Every comparison with NaN is false, so the first value counts as nothing.
        for index in range(bounds[series], bounds[series + 1]):
            value = values[index]
            if np.isnan(value):
                continue
            counts.changes += abs(value - previous) > 0
            counts.rises += value > previous
            # A glitch to zero is no fall, and nor is the slight one of a net register.
            counts.falls += value != 0 and previous - value > abs(previous) / 100
            counts.resets += 0 <= value < previous / 4
            previous = value

            highest_before = meter.rising.highest_kwh
            follow_rise(meter, value, _ANY_HOUR)
            climb = climb + (meter.rising.highest_kwh > highest_before) if meter.rising.highs else 0
            if meter.rising.highs >= REGISTER_RISES:
                counts.new_highs += climb
                climb = 0
