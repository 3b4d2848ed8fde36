"""From a file's rows to readings: each gets its length, its start in UTC and its energy.

These need all of a meter's rows at once, in the order of the file.
"""

from collections.abc import Callable
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from consumers.settings import FileSettings
from stream.admission import RELEARN_STEPS, as_interval
from stream.arrays import Flags, Ints, Record, Records, kernel
from stream.calendar import HOUR
from stream.errors import InputError

Blame = Callable[[Record, str], InputError]  # names the file and line of a row

NO_INTERVAL = "their meter's stamps show no step that divides an hour; if it has one, pass --interval"
MOST_CONFLICTS = 0.05  # of a meter's rows: more than this are not corrections
REGISTER_READINGS = 48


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
    if settings.stamp == "end":  # on the local clock, where the interval is whole
        readings["start"] -= readings["interval_s"]
    if settings.stamp_zone and rows["is_local"].any():
        _localise(rows, settings.stamp_zone, blame)
        rows = _by_meter(rows)
        readings = rows["reading"]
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
    """A step that repeats long enough is the interval from there on. With no such run, it is the smallest step."""
    first = 0
    while first < len(meters):
        end, run_first, run, step_s, current, smallest = first + 1, first, 0, 0, 0, 0
        while end < len(meters) and meters[end] == meters[first]:
            if starts[end] != starts[end - 1]:
                previous_s, step_s = step_s, as_interval(starts[end] - starts[end - 1])
                run_first, run = (run_first, run + 1) if step_s == previous_s else (end - 1, 1)
                smallest = step_s if step_s and (not smallest or step_s < smallest) else smallest
                if step_s and run == RELEARN_STEPS:
                    intervals[run_first if current else first : end], current = step_s, step_s
            intervals[end], end = current, end + 1
        if not current:
            intervals[first:end] = smallest
        first = end


def _localise(rows: Records, zone: ZoneInfo, blame: Blame) -> None:
    readings, is_local = rows["reading"], rows["is_local"]
    clock, meters = readings["start"].copy(), readings["meter"]
    stamps = pa.array(clock, pa.timestamp("s"))
    earlier, later = (
        pc.assume_timezone(stamps, zone.key, ambiguous=way, nonexistent=way) for way in ("earliest", "latest")
    )
    skipped = is_local & (pc.local_timestamp(later).cast(pa.int64()).to_numpy() != clock)
    _refuse(
        rows,
        skipped,
        blame,
        f"the clocks of {zone} skipped this time; if the file ignores daylight saving, "
        "pass a fixed zone such as --stamp-timezone Etc/GMT-1",
    )
    # Of two rows in the repeated hour, the earlier is the first in the file, unless the file runs backwards.
    repeats = np.append(False, (np.diff(meters) == 0) & (np.diff(clock) == 0))
    forwards = np.bincount(meters[1:], np.sign(np.diff(rows["line"].astype(int))) * (np.diff(meters) == 0))
    backwards = np.append(forwards, np.zeros(meters.max() + 1))[meters] < 0
    is_later = np.where(backwards, np.roll(repeats, -1), repeats)
    utc = np.where(is_later, later.cast(pa.int64()), earlier.cast(pa.int64()))
    readings["start"] = np.where(is_local, utc, clock)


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
    crowded = (count(conflicts) > np.maximum(MOST_CONFLICTS * sizes, RELEARN_STEPS))[meter]
    _refuse(
        rows,
        conflicts & crowded,
        blame,
        "stamps keep repeating with other values; "
        "if the file holds several meters, name their column with --meter-column",
    )
    register = (sizes >= REGISTER_READINGS) & (count(rises < 0) == 0) & (count(rises > 0) > sizes / 2)
    _refuse(
        rows,
        register[meter],
        blame,
        "this meter's values only ever rise, as a register's do; give the energy of each interval",
    )
