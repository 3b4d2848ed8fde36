"""Local stamps into UTC, across both daylight-saving changes and under each way of labelling them."""

from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metercast.consumers.files.rows import COUNTS_HOURS, ENDS, FILLER, LOCAL, REPEAT
from metercast.consumers.files.tables.stamps import DAY_S
from metercast.stream.arrays import Flags, Ints, Records

_WAYS = ("earliest", "latest")


def starts_in_utc(rows: Records, series: Ints, zone: ZoneInfo) -> tuple[Ints, Flags, Flags]:
    """Each row's start, whether it only fills a skipped cell, and whether its time cannot be.

    The rows are in order of series and stamp. Each file is read by the convention that leaves the fewest misfits.
    """
    clock = rows["reading"]["start"]
    flags = rows["flags"]
    is_local = flags & LOCAL > 0
    lengths = rows["reading"]["interval_s"] * (flags & ENDS > 0)
    is_later = _is_later(rows, series) | (flags & REPEAT > 0)

    def read(shift: Ints) -> tuple[Ints, Flags, Flags]:
        """By the clock as it was `shift` before each stamp. A skipped time is taken as the clock's before it moved."""
        stamps = pa.array(clock - shift, pa.timestamp("s"))
        earlier, later = (pc.assume_timezone(stamps, zone.key, ambiguous=way, nonexistent=way) for way in _WAYS)
        skipped = is_local & pc.not_equal(pc.local_timestamp(later), stamps).to_numpy(zero_copy_only=False)
        offset_before = pc.local_timestamp(earlier).cast(pa.int64()).to_numpy() - earlier.cast(pa.int64()).to_numpy()
        moments = np.where(is_later & ~skipped, later.cast(pa.int64()).to_numpy(), clock - shift - offset_before)
        starts = np.where(is_local, moments + shift, clock) - lengths
        is_filler = skipped & (flags & FILLER > 0) & (rows["reading"]["value"] == 0)
        return starts, is_filler, skipped & ~is_filler

    # Exports end the last interval before a change on the old clock or on the new, or count hours from midnight.
    shifts = [lengths, *[0 * lengths] * bool(lengths.any())]
    if (counts_hours := flags & COUNTS_HOURS > 0).any():
        shifts.append(np.where(counts_hours, rows["of_day_s"], lengths))
    readings = [read(shift) for shift in shifts]
    clashes = [_clashes(starts, series, ~is_filler) for starts, is_filler, _ in readings]
    misfits = [np.bincount(rows["file"], 2 * clash + each[2]) for clash, each in zip(clashes, readings, strict=True)]
    # No clock has a 25th hour, even on the file's last day, where it clashes with nothing.
    is_beyond = counts_hours & (flags & FILLER == 0) & (rows["of_day_s"] - lengths >= DAY_S)
    misfits[-1] -= np.bincount(rows["file"], is_beyond)
    chosen = np.argmin(misfits, 0)[rows["file"]], np.arange(len(rows))
    starts, is_filler, skipped = (np.array(column)[chosen] for column in zip(*readings, strict=True))
    return starts, is_filler, skipped & _clashes(starts, series, ~is_filler, clock)


def _is_later(rows: Records, series: Ints) -> Flags:
    """Of two rows with one stamp in a file, the earlier hour is the first, unless the file runs backwards."""
    same_series = np.diff(series, prepend=-1) == 0
    repeats = (
        same_series & (np.diff(rows["reading"]["start"], prepend=0) == 0) & (np.diff(rows["file"], prepend=0) == 0)
    )
    forwards = same_series * np.sign(np.diff(rows["line"].astype(int), prepend=0))
    backwards = np.bincount(series, forwards)[series] < 0
    is_later: Flags = np.where(backwards, np.roll(repeats, -1), repeats)
    return is_later


def _clashes(starts: Ints, series: Ints, counted: Flags, clock: Ints | None = None) -> Flags:
    """Rows that share their start with another of their series; given the clock, only with one written otherwise."""
    keys = np.where(counted, series.astype(np.int64) << 34 | starts & (1 << 34) - 1, -1 - np.arange(len(starts)))
    order = keys.argsort(kind="stable")
    same = np.diff(keys[order]) == 0
    if clock is not None:
        same &= np.diff(clock[order]) != 0
    clashes = np.zeros(len(starts), bool)
    clashes[order[1:][same]] = clashes[order[:-1][same]] = True
    return clashes
