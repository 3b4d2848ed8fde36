"""From a file's rows to readings: each gets its length, its start in UTC and its energy.

These steps need all of a meter's rows at once, in the order of the file. They work on series: a series is the rows
of one meter that have the same kind, the same channel, and the same column or label.
"""

from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from metercast.consumers.files.checks import Origins, check_series, refuse
from metercast.consumers.files.netting import net_energy
from metercast.consumers.files.parts import add_parts
from metercast.consumers.files.rows import ENDS, LOCAL, PART
from metercast.consumers.files.zones import starts_in_utc
from metercast.consumers.settings import FileSettings
from metercast.stream.arrays import Flags, Ints, Records
from metercast.stream.calendar import HOUR, phase_of
from metercast.stream.ingest.intervals import COARSER_STEPS, JITTER, as_interval
from metercast.stream.jit import compiled, kernel
from metercast.stream.readings import CHANNELS, ENERGY, KINDS, NET, POWER

NO_INTERVAL = (
    "their meter's stamps show no step that divides an hour; daily totals cannot be used, "
    "and for short readings with gaps pass --interval"
)
_QUARTER_HOUR = HOUR // 4  # every zone's hours start on one of UTC's quarter-hours
_MOST_SERIES = 256  # of one meter, kind and channel, since a row numbers them in a byte


class Timeline(NamedTuple):
    readings: Records  # net interval energy in time order, and in file order within a stamp
    left_out: int  # how many rows could not be used, for want of an interval


def to_readings(rows: Records, settings: FileSettings, origins: Origins, check: bool = True) -> Timeline:
    """Convert all the rows of some meters. Pass `check=False` for a few hours of a feed, too little to judge it by."""
    rows, series = _sort_by_series(rows)
    has_stated_interval = rows["reading"]["interval_s"] > 0
    _fill_intervals(rows["reading"], series, has_stated_interval)
    _convert_mean_power(rows["reading"], series, has_stated_interval)

    lacks_interval = (rows["reading"]["interval_s"] == 0) & (rows["reading"]["kind"] == ENERGY)
    left_out = int(lacks_interval.sum())
    if left_out:
        rows = rows[~lacks_interval]
        series = series[~lacks_interval]
    if len(rows) == 0:
        return Timeline(rows["reading"].copy(), left_out)

    rows["flags"][rows["reading"]["kind"] != ENERGY] &= ~np.uint8(ENDS)  # a total or a sample belongs to its moment
    if settings.stamp_zone and (rows["flags"] & LOCAL).any():
        rows, series = _sort_by_series(_with_starts_in_utc(rows, series, settings.stamp_zone, origins))
    else:
        _move_ends_to_starts(rows)

    if check:
        check_series(rows, series, settings, origins)
    if (rows["flags"] & PART).any():
        rows, series = _sort_by_series(add_parts(rows, series))
    readings = _as_net_energy(rows["reading"], series, phase_of(settings.timezone))
    return Timeline(in_time_order(readings), left_out)


def in_time_order(readings: Records) -> Records:
    return readings.take(np.argsort(readings["start"], kind="stable"))


def _sort_by_series(rows: Records) -> tuple[Records, Ints]:
    """Return the rows in order of series and stamp, and the number of each one's series, counted from 0."""
    readings = rows["reading"]
    keys = readings["meter"].astype(np.int64)
    keys = keys * len(KINDS) + readings["kind"]
    keys = keys * len(CHANNELS) + readings["channel"]
    keys = keys * _MOST_SERIES + rows["series"]
    order = np.lexsort([readings["start"], keys])
    keys = keys[order]
    is_new_series = np.diff(keys, prepend=keys[:1]) != 0
    return rows.take(order), is_new_series.cumsum()


def _fill_intervals(readings: Records, series: Ints, is_stated: Flags) -> None:
    """Give each reading that states no interval the one that its series' stamps show, or 0 if they show none."""
    if is_stated.all():
        return
    found = np.zeros(len(readings), np.int16)
    _find_intervals(series, readings["start"].copy(), found)
    readings["interval_s"] = np.where(is_stated, readings["interval_s"], found)


def _convert_mean_power(readings: Records, series: Ints, has_stated_interval: Flags) -> None:
    """Turn power at regular stamps, which is each interval's mean, into energy.

    A series with any irregular stamp stays power: it is samples, and has no interval.
    """
    is_power = readings["kind"] == POWER
    if not is_power.any():
        return
    is_irregular = _is_irregular(readings, series) & ~has_stated_interval
    is_series_irregular = np.bincount(series, weights=is_irregular) > 0
    is_sample = is_power & is_series_irregular[series]
    is_mean = is_power & ~is_sample
    readings["interval_s"][is_sample] = 0
    readings["value"][is_mean] *= readings["interval_s"][is_mean] / HOUR
    readings["kind"][is_mean] = ENERGY


def _is_irregular(readings: Records, series: Ints) -> Flags:
    """Return which readings have no interval, or lie off its grid, or come a broken number of them after the last."""
    intervals_s = readings["interval_s"].clip(min=1).astype(int)
    steps_s = np.diff(readings["start"], prepend=0)
    steps_s[np.diff(series, prepend=-1) != 0] = 0  # the first of a series has no step
    misses_s = np.maximum(
        _distance_to_multiple(steps_s, intervals_s),
        _distance_to_multiple(readings["start"], np.gcd(intervals_s, _QUARTER_HOUR)),
    )
    is_irregular: Flags = (misses_s > JITTER * intervals_s) | (readings["interval_s"] == 0)
    return is_irregular


def _distance_to_multiple(numbers: Ints, of: Ints) -> Ints:
    distances: Ints = np.minimum(numbers % of, -numbers % of)
    return distances


def _with_starts_in_utc(rows: Records, series: Ints, zone: ZoneInfo, origins: Origins) -> Records:
    """Give each row its start in UTC, and drop those that only fill the cells of an hour that the clocks skipped."""
    in_utc = starts_in_utc(rows, series, zone)
    rows["reading"]["start"] = in_utc.starts
    advice = "if the file ignores daylight saving, pass a fixed zone such as --stamp-timezone Etc/GMT-1"
    refuse(rows, in_utc.is_impossible, origins, f"the clocks of {zone} skipped this time; {advice}")
    return rows[~in_utc.is_filler]


def _move_ends_to_starts(rows: Records) -> None:
    is_end = (rows["flags"] & ENDS) != 0
    if is_end.any():
        readings = rows["reading"]
        readings["start"] -= np.where(is_end, readings["interval_s"], 0)


def _as_net_energy(readings: Records, series: Ints, phase_s: int) -> Records:
    """Convert each meter that has any register total, power sample, import or export. The others stay as they are."""
    is_raw = (readings["kind"] != ENERGY) | (readings["channel"] != NET)
    if not is_raw.any():
        return readings
    is_converted = np.isin(readings["meter"], np.unique(readings["meter"][is_raw]))
    cuts = np.flatnonzero(np.diff(readings["meter"][is_converted])) + 1
    by_meter = zip(np.split(readings[is_converted], cuts), np.split(series[is_converted], cuts), strict=True)
    converted = [net_energy(its_readings, its_series, phase_s) for its_readings, its_series in by_meter]
    return np.concatenate([readings[~is_converted], *converted])


@kernel
def _find_intervals(series: Ints, starts: Ints, intervals: Ints) -> None:
    first = 0
    for end in range(1, len(series) + 1):
        if end == len(series) or series[end] != series[first]:
            _find_series_intervals(starts[first:end], intervals[first:end])
            first = end


@compiled
def _find_series_intervals(starts: Ints, intervals: Ints) -> None:
    """Fill in one series' intervals.

    A step that repeats long enough is the interval from the start of its run on. If there is no such run, the
    interval is the smallest step. A step that does not divide an hour counts as 0.
    """
    interval_s = 0  # of the latest run that was long enough
    smallest_step_s = 0
    run_step_s = 0
    run_first = 0
    run_length = 0
    for index in range(1, len(starts)):
        if starts[index] != starts[index - 1]:
            step_s = as_interval(starts[index] - starts[index - 1])
            if step_s != run_step_s:
                run_step_s = step_s
                run_first = index - 1
                run_length = 0
            run_length += 1
            if step_s > 0 and (smallest_step_s == 0 or step_s < smallest_step_s):
                smallest_step_s = step_s
            if step_s > 0 and run_length == COARSER_STEPS:
                first = run_first if interval_s > 0 else 0  # the first run also covers what came before it
                intervals[first:index] = step_s
                interval_s = step_s
        intervals[index] = interval_s
    if interval_s == 0:
        intervals[:] = smallest_step_s
