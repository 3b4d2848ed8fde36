"""Refusing series whose stamps or values contradict how they were read. They would give plausible, wrong forecasts."""

from typing import Protocol

import numpy as np

from metercast.consumers.settings import FileSettings
from metercast.stream.arrays import Flags, Floats, Ints, Record, Records
from metercast.stream.calendar import HOUR
from metercast.stream.errors import InputError
from metercast.stream.ingest.intervals import COARSER_STEPS, JITTER
from metercast.stream.ingest.registers.detection import REGISTER_RISES
from metercast.stream.jit import kernel
from metercast.stream.readings import ENERGY, EXPORT, REGISTER

MOST_REPEATS = 0.05  # of a series' rows: more than this are not corrections
FEWEST_STEPS = 3  # that can contradict --interval

_STAMPS = ("steps", "shorter", "longer", "even", "repeats", "conflicts", "repeat_row")
_VALUES = ("changes", "highs", "rises", "falls", "resets")
_TALLY = np.dtype([(name, "<i8") for name in (*_STAMPS, *_VALUES)], align=True)


class Origins(Protocol):
    def error(self, row: Record, problem: str) -> InputError:
        """Names the row's file and line."""

    def difference(self, row: Record, other: Record) -> str | None:
        """What tells two rows with one stamp apart, as advice."""


def refuse(rows: Records, wrong: Flags, origins: Origins, problem: str) -> None:
    if wrong.any():
        raise origins.error(rows[wrong.argmax()], problem)


def check_series(rows: Records, series: Ints, settings: FileSettings, origins: Origins) -> None:
    """The rows are in order of series and start."""
    readings = rows["reading"]
    bounds = np.append(np.flatnonzero(np.diff(series, prepend=-1)), len(rows))
    starts = readings["start"].copy()
    values = readings["value"].copy()
    np.abs(values, out=values, where=readings["channel"] == EXPORT)
    tally = np.zeros(len(bounds) - 1, _TALLY)
    firsts = rows[bounds[:-1]]
    _count_stamps(bounds, starts, values, settings.interval_s, tally)
    _count_values(bounds, values, tally)
    _check_repeats(rows, tally, np.maximum(MOST_REPEATS * np.diff(bounds), COARSER_STEPS), origins)
    if settings.interval_s:
        _check_interval(firsts, tally, settings.interval_s, origins)
    if settings.cumulative:
        is_load = (tally["falls"] >= COARSER_STEPS) & (tally["falls"] > 0.2 * tally["changes"])
        problem = "these values keep falling, as no register's do; leave out --cumulative"
        refuse(firsts, is_load & (firsts["reading"]["kind"] == REGISTER), origins, problem)
    elif "cumulative" not in settings.model_fields_set:
        _check_not_register(firsts, tally, starts[bounds[1:] - 1] - starts[bounds[:-1]], origins)


def _check_repeats(rows: Records, tally: Records, most: Floats, origins: Origins) -> None:
    """Overlapping exports repeat their rows harmlessly, but then no other column differs."""
    for counted in ("conflicts", "repeats"):
        for index in tally["repeat_row"][tally[counted] > most][:1]:
            if advice := origins.difference(rows[index], rows[index - 1]):
                raise origins.error(rows[index], f"stamps keep repeating, {advice}")
            if counted == "conflicts":
                advice = "if the file holds several meters, name their column with --meter-column"
                raise origins.error(rows[index], f"stamps keep repeating with other values; {advice}")


def _check_interval(firsts: Records, tally: Records, interval_s: int, origins: Origins) -> None:
    readings = firsts["reading"]
    steps = tally["steps"]
    is_given = (readings["interval_s"] == interval_s) & (readings["kind"] != REGISTER) & (steps >= FEWEST_STEPS)
    problem = "the stamps are closer together than --interval, so readings would overlap; leave it out"
    refuse(firsts, is_given & (tally["shorter"] > steps / 2), origins, problem)
    problem = "the stamps are always further apart than --interval; leave it out. Daily totals cannot be used"
    refuse(firsts, is_given & (tally["longer"] == steps) & (tally["even"] > steps / 2), origins, problem)


def _check_not_register(firsts: Records, tally: Records, spans_s: Ints, origins: Origins) -> None:
    readings = firsts["reading"]
    changes = tally["changes"]
    rises = tally["rises"]
    climbs = (tally["highs"] >= REGISTER_RISES) & (tally["highs"] > 0.8 * changes)
    restarts = (rises >= REGISTER_RISES) & (rises > 0.9 * changes) & (tally["resets"] >= (changes - rises) / 2)
    is_register = (climbs | restarts) & (readings["kind"] == ENERGY)
    is_export = readings["channel"] == EXPORT
    problem = "only ever rise or start again, as a register's do; pass --cumulative"
    refuse(firsts, is_register & ~is_export, origins, f"this meter's values {problem}, or --set cumulative=false")
    is_register &= spans_s > 12 * HOUR  # solar export rises all morning
    refuse(firsts, is_register, origins, f"the export's values {problem} if the import is one too")


@kernel
def _count_stamps(bounds: Ints, starts: Ints, values: Floats, interval_s: int, tallies: Records) -> None:
    for number, tally in enumerate(tallies):
        previous_s = 0
        for index in range(bounds[number] + 1, bounds[number + 1]):
            step_s = starts[index] - starts[index - 1]
            if step_s:
                tally.steps += 1
                tally.shorter += step_s < interval_s * (1 - JITTER)
                tally.longer += step_s > interval_s * (1 + JITTER)
                tally.even += abs(step_s - previous_s) <= JITTER * step_s
                previous_s = step_s
            else:
                value = values[index]
                other = values[index - 1]
                tally.repeats = tally.repeats + 1
                tally.repeat_row = tally.repeat_row or index
                tally.conflicts += value != other and not (np.isnan(value) and np.isnan(other))


@kernel
def _count_values(bounds: Ints, values: Floats, tallies: Records) -> None:
    for number, tally in enumerate(tallies):
        highest = last = np.nan
        for index in range(bounds[number], bounds[number + 1]):
            value = values[index]
            if np.isnan(value):
                continue
            tally.changes += abs(value - last) > 0
            tally.rises += value > last
            tally.falls += value != 0 and last - value > abs(last) / 100  # not a glitch to zero, nor a net register
            tally.resets += 0 <= value < last / 4
            # Nearly every change of a register is a new high, despite the odd drop to zero. A rollover starts afresh.
            tally.highs += value > highest
            after = values[min(index + 1, len(values) - 1)]
            is_rollover = value > 0 and after >= value and after < highest / 100
            highest = value if is_rollover or not value <= highest else highest
            last = value
