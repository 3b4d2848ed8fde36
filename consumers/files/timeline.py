"""From a file's rows to readings: each gets its length, its start in UTC and its energy.

These need all of a meter's rows at once, in the order of the file.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from consumers.files.netting import netted
from consumers.files.rows import ENDS, LOCAL
from consumers.files.zones import starts_in_utc
from consumers.settings import FileSettings
from stream.admission import COARSER_STEPS, JITTER, as_interval
from stream.arrays import Flags, Floats, Ints, Record, Records, compiled, kernel
from stream.calendar import HOUR, phase_of
from stream.errors import InputError
from stream.readings import ENERGY, EXPORT, NET, POWER
from stream.rising import REGISTER_RISES

Blame = Callable[[Record, str], InputError]  # names the file and line of a row

NO_INTERVAL = "their meter's stamps show no step that divides an hour; if it has one, pass --interval"
MOST_CONFLICTS = 0.05  # of a meter's rows: more than this are not corrections


class Timeline(NamedTuple):
    readings: Records  # net interval energy in time order, and in file order within a stamp
    left_out: int  # rows, for want of an interval


def to_readings(rows: Records, settings: FileSettings, blame: Blame) -> Timeline:
    rows, series = _by_series(rows)
    readings, phase_s = rows["reading"], phase_of(settings.timezone)
    is_stated = readings["interval_s"] > 0
    if not is_stated.all():
        intervals = np.zeros(len(rows), np.int16)
        _find_intervals(series, readings["start"].copy(), intervals)
        readings["interval_s"] = np.where(is_stated, readings["interval_s"], intervals)
    _integrate_means(rows, series, is_stated)
    if left_out := int((is_unknown := (readings["interval_s"] == 0) & (readings["kind"] == ENERGY)).sum()):
        rows, series = rows[~is_unknown], series[~is_unknown]
        readings = rows["reading"]
    if not len(rows):
        return Timeline(readings.copy(), left_out)
    rows["flags"][readings["kind"] != ENERGY] &= ~np.uint8(ENDS)  # a total or a sample belongs to its moment

    if settings.stamp_zone and (rows["flags"] & LOCAL).any():
        readings["start"], is_filler, is_impossible = starts_in_utc(rows, series, settings.stamp_zone)
        fix = "if the file ignores daylight saving, pass a fixed zone such as --stamp-timezone Etc/GMT-1"
        _refuse(rows, is_impossible, blame, f"the clocks of {settings.stamp_zone} skipped this time; {fix}")
        rows, series = _by_series(rows[~is_filler])
        readings = rows["reading"]
    elif (ends := rows["flags"] & ENDS > 0).any():
        readings["start"] -= readings["interval_s"] * ends
    _check_values(rows, series, blame)
    return Timeline(in_time_order(_as_net_energy(readings, series, phase_s)), left_out)


def in_time_order(readings: Records) -> Records:
    return readings.take(np.argsort(readings["start"], kind="stable"))


def _by_series(rows: Records) -> tuple[Records, Ints]:
    """The rows in order of series and stamp, and a number for each one's series."""
    readings = rows["reading"]
    kinds = (readings["kind"].astype(np.int64) * 3 + readings["channel"]) << 8 | rows["series"]
    keys = readings["meter"].astype(np.int64) << 12 | kinds
    order = np.lexsort([readings["start"], keys])
    return rows.take(order), (np.diff(keys[order], prepend=keys[order[:1]]) != 0).cumsum()


def _integrate_means(rows: Records, series: Ints, is_stated: Flags) -> None:
    """Power at regular stamps is each interval's mean. At irregular ones it stays samples, with no interval."""
    readings = rows["reading"]
    if not (is_power := readings["kind"] == POWER).any():
        return
    lengths = readings["interval_s"].clip(1).astype(int)
    grid = np.gcd(lengths, 900)  # which every zone's hours lie on
    steps = np.diff(readings["start"], prepend=0) * (np.diff(series, prepend=-1) == 0)
    misses = np.maximum(
        *(np.minimum(times % unit, -times % unit) for times, unit in ((steps, lengths), (readings["start"], grid)))
    )
    is_odd = (misses > JITTER * lengths) | (readings["interval_s"] == 0)
    is_sample = is_power & (np.bincount(series, is_odd & ~is_stated)[series] > 0)
    readings["interval_s"][is_sample] = 0
    readings["kwh"][is_power & ~is_sample] *= lengths[is_power & ~is_sample] / HOUR
    readings["kind"][is_power & ~is_sample] = ENERGY


def _as_net_energy(readings: Records, series: Ints, phase_s: int) -> Records:
    if not (is_raw := (readings["kind"] != ENERGY) | (readings["channel"] != NET)).any():
        return readings
    is_raw = np.isin(readings["meter"], np.unique(readings["meter"][is_raw]))
    raw, series = readings[is_raw], series[is_raw]
    cuts = np.flatnonzero(np.diff(raw["meter"])) + 1
    parts = [netted(*part, phase_s) for part in zip(np.split(raw, cuts), np.split(series, cuts), strict=True)]
    return np.concatenate([readings[~is_raw], *parts])


def _refuse(rows: Records, wrong: Flags, blame: Blame, problem: str) -> None:
    if wrong.any():
        raise blame(rows[wrong.argmax()], problem)


@kernel
def _find_intervals(series: Ints, starts: Ints, intervals: Ints) -> None:
    first = 0
    for end in range(1, len(series) + 1):
        if end == len(series) or series[end] != series[first]:
            _meter_intervals(starts[first:end], intervals[first:end])
            first = end


@compiled
def _meter_intervals(starts: Ints, intervals: Ints) -> None:
    """A step that repeats long enough is the interval from there on. With no such run, it is the smallest step."""
    settled = smallest = step_s = run_first = run_length = 0
    for index in range(1, len(starts)):
        if starts[index] != starts[index - 1]:
            previous_s, step_s = step_s, as_interval(starts[index] - starts[index - 1])
            if step_s != previous_s:
                run_first, run_length = index - 1, 0
            run_length += 1
            if step_s and (not smallest or step_s < smallest):
                smallest = step_s
            if step_s and run_length == COARSER_STEPS:
                intervals[run_first if settled else 0 : index] = step_s  # the first run also covers what came before
                settled = step_s
        intervals[index] = settled
    if not settled:
        intervals[:] = smallest


def _check_values(rows: Records, series: Ints, blame: Blame) -> None:
    """Refuse the two kinds of file that would otherwise give plausible but wrong forecasts."""
    readings = rows["reading"]
    conflicts, is_register = np.zeros(len(rows), bool), np.zeros(len(rows), bool)
    _find_faults(series, readings["start"].copy(), readings["kwh"].copy(), conflicts, is_register)
    problem = "stamps keep repeating with other values; if the file holds several meters, name their column with"
    _refuse(rows, conflicts, blame, f"{problem} --meter-column")
    is_register &= (readings["kind"] == ENERGY) & (readings["channel"] != EXPORT)
    _refuse(rows, is_register, blame, "this meter's values only ever rise, as a register's do; pass --cumulative")


@kernel
def _find_faults(series: Ints, starts: Ints, values: Floats, conflicts: Flags, is_register: Flags) -> None:
    """Marks one row of each series that has the fault."""
    first = conflict = count = changes = rises = 0
    highest = last = np.nan
    for index in range(len(series)):
        value = values[index]
        if not np.isnan(value):
            if abs(value - last) > 0 and starts[index] == starts[index - 1]:
                conflict, count = conflict if count else index, count + 1
            # Nearly every change of a register is a new high, despite the odd drop to zero. A rollover starts afresh.
            after = values[min(index + 1, len(values) - 1)]
            is_rollover = value > 0 and after >= value and after < highest / 100
            changes, rises = changes + (abs(value - last) > 0), rises + (value > highest)
            highest, last = value if is_rollover or not value <= highest else highest, value
        if index + 1 == len(series) or series[index + 1] != series[index]:
            conflicts[conflict] |= count > max(MOST_CONFLICTS * (index + 1 - first), COARSER_STEPS)
            is_register[first] = rises >= REGISTER_RISES and rises > 0.8 * changes
            first, count, changes, rises, highest, last = index + 1, 0, 0, 0, np.nan, np.nan
