"""From a file's rows to readings: each gets its length, its start in UTC and its energy.

These need all of a meter's rows at once, in the order of the file.
"""

from typing import NamedTuple

import numpy as np

from metercast.consumers.files.checks import Origins, check_series, refuse
from metercast.consumers.files.netting import netted
from metercast.consumers.files.parts import add_parts
from metercast.consumers.files.rows import ENDS, LOCAL, PART
from metercast.consumers.files.zones import starts_in_utc
from metercast.consumers.settings import FileSettings
from metercast.stream.arrays import Flags, Ints, Records
from metercast.stream.calendar import HOUR, phase_of
from metercast.stream.ingest.intervals import COARSER_STEPS, JITTER, as_interval
from metercast.stream.jit import compiled, kernel
from metercast.stream.readings import ENERGY, NET, POWER

NO_INTERVAL = (
    "their meter's stamps show no step that divides an hour; daily totals cannot be used, "
    "and for short readings with gaps pass --interval"
)


class Timeline(NamedTuple):
    readings: Records  # net interval energy in time order, and in file order within a stamp
    left_out: int  # rows, for want of an interval


def to_readings(rows: Records, settings: FileSettings, origins: Origins, check: bool = True) -> Timeline:
    rows, series = _by_series(rows)
    readings = rows["reading"]
    phase_s = phase_of(settings.timezone)
    is_stated = readings["interval_s"] > 0
    if not is_stated.all():
        intervals = np.zeros(len(rows), np.int16)
        _find_intervals(series, readings["start"].copy(), intervals)
        readings["interval_s"] = np.where(is_stated, readings["interval_s"], intervals)
    _integrate_means(rows, series, is_stated)
    if left_out := int((is_unknown := (readings["interval_s"] == 0) & (readings["kind"] == ENERGY)).sum()):
        rows = rows[~is_unknown]
        series = series[~is_unknown]
        readings = rows["reading"]
    if not len(rows):
        return Timeline(readings.copy(), left_out)
    rows["flags"][readings["kind"] != ENERGY] &= ~np.uint8(ENDS)  # a total or a sample belongs to its moment

    if settings.stamp_zone and (rows["flags"] & LOCAL).any():
        readings["start"], is_filler, is_impossible = starts_in_utc(rows, series, settings.stamp_zone)
        fix = "if the file ignores daylight saving, pass a fixed zone such as --stamp-timezone Etc/GMT-1"
        refuse(rows, is_impossible, origins, f"the clocks of {settings.stamp_zone} skipped this time; {fix}")
        rows, series = _by_series(rows[~is_filler])
        readings = rows["reading"]
    elif (ends := rows["flags"] & ENDS > 0).any():
        readings["start"] -= readings["interval_s"] * ends
    if check:  # A few hours of a feed are too little to judge it by.
        check_series(rows, series, settings, origins)
    if (rows["flags"] & PART).any():
        rows, series = _by_series(add_parts(rows, series))
        readings = rows["reading"]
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
    readings["value"][is_power & ~is_sample] *= lengths[is_power & ~is_sample] / HOUR
    readings["kind"][is_power & ~is_sample] = ENERGY


def _as_net_energy(readings: Records, series: Ints, phase_s: int) -> Records:
    if not (is_raw := (readings["kind"] != ENERGY) | (readings["channel"] != NET)).any():
        return readings
    is_raw = np.isin(readings["meter"], np.unique(readings["meter"][is_raw]))
    raw = readings[is_raw]
    series = series[is_raw]
    cuts = np.flatnonzero(np.diff(raw["meter"])) + 1
    parts = [netted(*part, phase_s) for part in zip(np.split(raw, cuts), np.split(series, cuts), strict=True)]
    return np.concatenate([readings[~is_raw], *parts])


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
            previous_s = step_s
            step_s = as_interval(starts[index] - starts[index - 1])
            if step_s != previous_s:
                run_first = index - 1
                run_length = 0
            run_length += 1
            if step_s and (not smallest or step_s < smallest):
                smallest = step_s
            if step_s and run_length == COARSER_STEPS:
                intervals[run_first if settled else 0 : index] = step_s  # the first run also covers what came before
                settled = step_s
        intervals[index] = settled
    if not settled:
        intervals[:] = smallest
