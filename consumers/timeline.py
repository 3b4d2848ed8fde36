"""From a file's rows to readings: each gets its length, its start in UTC and its energy.

These need all of a meter's rows at once, in the order of the file.
"""

from collections.abc import Callable
from operator import itemgetter
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from consumers.settings import FileSettings
from stream.admission import COARSER_STEPS, as_interval
from stream.arrays import Flags, Ints, Record, Records, compiled, kernel
from stream.calendar import HOUR
from stream.errors import InputError
from stream.readings import MAX_KWH

Blame = Callable[[Record, str], InputError]  # names the file and line of a row

NO_INTERVAL = "their meter's stamps show no step that divides an hour; if it has one, pass --interval"
MOST_CONFLICTS = 0.05  # of a meter's rows: more than this are not corrections
REGISTER_RISES = 24
_WAYS = ("earliest", "latest")


def to_readings(rows: Records, settings: FileSettings, blame: Blame) -> Records:
    """READING rows in time order, and in file order within a stamp. Meters of unknown interval are left out."""
    rows = _by_meter(rows)
    readings = rows["reading"]
    if not readings["interval_s"].all():
        intervals = np.zeros(len(rows), np.int16)
        _find_intervals(readings["meter"].copy(), readings["start"].copy(), intervals)
        readings["interval_s"] = np.where(readings["interval_s"], readings["interval_s"], intervals)
        rows = rows[readings["interval_s"] > 0]
        readings = rows["reading"]
        if not len(rows):
            return readings.copy()
    lengths = readings["interval_s"] * (settings.stamp == "end")
    if settings.stamp_zone and rows["is_local"].any():
        readings["start"] = _starts_in_utc(rows, lengths, settings.stamp_zone, blame)
        rows = _by_meter(rows)
        readings = rows["reading"]
    else:
        readings["start"] -= lengths
    _check_values(rows, blame)
    readings["kwh"] *= np.where(rows["is_power"], readings["interval_s"] / HOUR, 1)
    return in_time_order(readings)


def in_time_order(readings: Records) -> Records:
    return readings.take(np.argsort(readings["start"], kind="stable"))


def _by_meter(rows: Records) -> Records:
    return rows.take(np.lexsort([rows["reading"]["start"], rows["reading"]["meter"]]))


def _refuse(rows: Records, wrong: Flags, blame: Blame, problem: str) -> None:
    if wrong.any():
        raise blame(rows[wrong.argmax()], problem)


@kernel
def _find_intervals(meters: Ints, starts: Ints, intervals: Ints) -> None:
    first = 0
    for end in range(1, len(meters) + 1):
        if end == len(meters) or meters[end] != meters[first]:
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


def _starts_in_utc(rows: Records, lengths: Ints, zone: ZoneInfo, blame: Blame) -> Ints:
    """`lengths` is how long after its interval's start each stamp lies."""
    clock, meters, is_local = rows["reading"]["start"], rows["reading"]["meter"], rows["is_local"]
    same_meter = np.diff(meters, prepend=-1) == 0
    repeats = same_meter & (np.diff(clock, prepend=0) == 0)
    # Of two rows in the repeated hour, the earlier is the first in the file, unless the file runs backwards.
    backwards = np.bincount(meters, same_meter * np.sign(np.diff(rows["line"].astype(int), prepend=0)))[meters] < 0
    is_later = np.where(backwards, np.roll(repeats, -1), repeats)

    def localised(shift: Ints) -> tuple[int, Flags, Ints]:
        """The count of rows that do not fit the zone when read `shift` earlier, those skipped, and the starts."""
        stamps = pa.array(clock - shift, pa.timestamp("s"))
        earlier, later = (pc.assume_timezone(stamps, zone.key, ambiguous=way, nonexistent=way) for way in _WAYS)
        skipped = is_local & pc.not_equal(pc.local_timestamp(later), stamps).to_numpy(zero_copy_only=False)
        earlier, later = earlier.cast(pa.int64()).to_numpy(), later.cast(pa.int64()).to_numpy()
        starts = np.where(is_local, np.where(is_later, later, earlier) + shift, clock) - lengths
        return skipped.sum() + (repeats & (earlier == later)).sum(), skipped, starts

    # Some exports end the last interval before a change on the old clock, and some on the new.
    conventions = [lengths, 0 * lengths] if lengths.any() else [lengths]
    _, skipped, starts = min(map(localised, conventions), key=itemgetter(0))
    fix = "if the file ignores daylight saving, pass a fixed zone such as --stamp-timezone Etc/GMT-1"
    _refuse(rows, skipped, blame, f"the clocks of {zone} skipped this time; {fix}")
    return starts


def _check_values(rows: Records, blame: Blame) -> None:
    """Refuse the two kinds of file that would otherwise give plausible but wrong forecasts."""
    readings = rows["reading"]
    begins = np.diff(readings["meter"], prepend=-1) != 0
    firsts, meter = np.flatnonzero(begins), begins.cumsum() - 1
    with np.errstate(invalid="ignore"):
        rises = np.where(begins, 0, np.diff(readings["kwh"], prepend=0))

    def count(flags: Flags) -> Ints:
        return np.add.reduceat(flags, firsts, dtype=int)

    sizes = np.diff(firsts, append=len(rows))
    conflicts = (np.diff(readings["start"], prepend=0) == 0) & (np.abs(rises) > 0)
    crowded = (count(conflicts) > np.maximum(MOST_CONFLICTS * sizes, COARSER_STEPS))[meter]
    _refuse(
        rows,
        conflicts & crowded,
        blame,
        "stamps keep repeating with other values; "
        "if the file holds several meters, name their column with --meter-column",
    )
    # Nearly every change of a register is a new record, whatever its resolution and despite the odd drop to zero.
    highest = pd.Series(readings["kwh"].clip(-MAX_KWH, MAX_KWH)).groupby(meter).cummax().to_numpy()
    records = count(np.diff(highest, prepend=0) > 0)
    register = (records >= REGISTER_RISES) & (records > 0.8 * count(np.abs(rises) > 0))
    _refuse(
        rows,
        register[meter],
        blame,
        "this meter's values only ever rise, as a register's do; give the energy of each interval",
    )
