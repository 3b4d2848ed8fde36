"""Local stamps into UTC, across both daylight-saving changes and under each way of labelling them.

Exports differ in which clock a stamp near a change is on. Say that the clocks jump from 02:00 to 03:00, and that
stamps end their intervals. The hour that starts at 01:00 may then be stamped:

- 02:00, on the clock as it was when the interval started;
- 03:00, on the clock as it is at the stamp's own moment;
- 2, as a count of hours, and so on the clock as it was at midnight. The next hour is then 3, not 4.

These conventions differ only in their lag: how long before a stamp the clock was looked at. Each is tried, and each
file is read by the one that leaves it the fewest misfits.
"""

from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metercast.consumers.files.rows import COUNTS_HOURS, ENDS, FILLER, LOCAL, has_flag
from metercast.consumers.files.series.repeated_hour import second_passes
from metercast.consumers.files.tables.stamps import DAY_S
from metercast.stream.arrays import Flags, Floats, Ints, Records
from metercast.stream.readings import EARLIEST_START, LATEST_START

_START_BITS = 34  # they hold the seconds of over 500 years
_STEADY_S = 7 * DAY_S  # No zone changes its clocks, and changes them back, within this long.


class UtcStarts(NamedTuple):
    starts: Ints
    is_filler: Flags  # the row is a zero in a cell of the hour that the clocks skipped
    is_impossible: Flags  # its time was skipped, and it is no filler
    is_second: Flags  # it lies in the second pass of the hour that the clocks repeated


def starts_in_utc(rows: Records, series: Ints, zone: ZoneInfo) -> UtcStarts:
    """Return when each row's interval starts. The rows are in order of series and stamp.

    A skipped time counts as impossible only if it would then start together with a row that has another stamp.
    """
    since_start_s = np.where(has_flag(rows, ENDS), rows["reading"]["interval_s"], 0)
    offset_s = _steady_offset_s(rows["reading"]["start"], zone)
    if offset_s is not None:
        none = np.zeros(len(rows), bool)
        return UtcStarts(rows["reading"]["start"] - since_start_s - offset_s * has_flag(rows, LOCAL), none, none, none)
    counts_hours = has_flag(rows, COUNTS_HOURS)

    lags_s = [since_start_s]
    if since_start_s.any():
        lags_s.append(np.zeros_like(since_start_s))
    if counts_hours.any():
        lags_s.append(np.where(counts_hours, rows["of_day_s"], since_start_s))
    candidates = [_convert(rows, series, zone, lag_s, since_start_s) for lag_s in lags_s]
    misfits = [_count_misfits(candidate, series, rows["file"]) for candidate in candidates]
    if counts_hours.any():
        # No clock has a 25th hour, so one speaks for counting, even on a file's last day, where nothing clashes.
        is_25th_hour = counts_hours & ~has_flag(rows, FILLER) & (rows["of_day_s"] - since_start_s >= DAY_S)
        misfits[-1] -= np.bincount(rows["file"], weights=is_25th_hour)

    best = np.argmin(misfits, axis=0)[rows["file"]]
    chosen = UtcStarts._make(np.choose(best, alternatives) for alternatives in zip(*candidates, strict=True))
    clashes = _clashes(chosen, series, stamps=rows["reading"]["start"])
    return chosen._replace(is_impossible=chosen.is_impossible & clashes)


def _steady_offset_s(stamps: Ints, zone: ZoneInfo) -> int | None:
    """Return the zone's offset if the stamps span a few days at most, and the clocks did not change near them."""
    first = int(stamps.min()) - 2 * DAY_S
    last = int(stamps.max()) + 2 * DAY_S
    if last - first > _STEADY_S or first < EARLIEST_START or last >= LATEST_START:
        return None
    before, after = (datetime.fromtimestamp(seconds, zone).utcoffset() for seconds in (first, last))
    return int(before.total_seconds()) if before is not None and before == after else None


def _convert(rows: Records, series: Ints, zone: ZoneInfo, lag_s: Ints, since_start_s: Ints) -> UtcStarts:
    """Read each stamp on the clock as it was `lag_s` earlier. A skipped time is read on the clock before it moved."""
    stamps = rows["reading"]["start"]
    is_local = has_flag(rows, LOCAL)
    clock_times = pa.array(stamps - lag_s, pa.timestamp("s"))
    # The two differ only for a time that the clocks showed twice, or skipped.
    earlier = pc.assume_timezone(clock_times, zone.key, ambiguous="earliest", nonexistent="earliest")
    later = pc.assume_timezone(clock_times, zone.key, ambiguous="latest", nonexistent="latest")
    is_skipped = is_local & (_seconds(pc.local_timestamp(later)) != _seconds(clock_times))

    offset_before_s = _seconds(pc.local_timestamp(earlier)) - _seconds(earlier)
    in_first_pass = stamps - offset_before_s
    in_second_pass = np.where(is_local & ~is_skipped, _seconds(later) + lag_s, in_first_pass)
    is_second = second_passes(rows, series, in_first_pass, in_second_pass)
    in_utc = np.where(is_second, in_second_pass, in_first_pass)
    starts = np.where(is_local, in_utc, stamps) - since_start_s
    is_filler = is_skipped & has_flag(rows, FILLER) & (rows["reading"]["value"] == 0)
    return UtcStarts(starts, is_filler, is_skipped & ~is_filler, is_second)


def _seconds(timestamps: pa.Array) -> Ints:
    seconds: Ints = timestamps.cast(pa.int64()).to_numpy()
    return seconds


def _count_misfits(candidate: UtcStarts, series: Ints, files: Ints) -> Floats:
    """Count each file's rows that a convention cannot explain. A clash counts double, and a skipped time once."""
    return np.bincount(files, weights=2 * _clashes(candidate, series) + candidate.is_impossible).astype(float)


def _clashes(candidate: UtcStarts, series: Ints, stamps: Ints | None = None) -> Flags:
    """Return which rows share their start with another of their series. Fillers do not count.

    If `stamps` are given, two rows clash only if those differ.
    """
    keys = (series.astype(np.int64) << _START_BITS) | (candidate.starts & (2**_START_BITS - 1))
    fillers = np.flatnonzero(candidate.is_filler)
    keys[fillers] = -1 - fillers  # so that each has a key of its own
    order = keys.argsort(kind="stable")
    clashes_with_next = np.diff(keys[order]) == 0
    if stamps is not None:
        clashes_with_next &= np.diff(stamps[order]) != 0
    clashes = np.zeros(len(keys), bool)
    clashes[order[:-1][clashes_with_next]] = True
    clashes[order[1:][clashes_with_next]] = True
    return clashes
