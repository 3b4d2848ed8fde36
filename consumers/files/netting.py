"""A meter's registers, power samples and separate channels as net interval energy, by the engine's own arithmetic.

`phase_s` is how far the site's hours lie from UTC's, such as 1800 in India.
"""

import numpy as np

from metercast.stream.arrays import Flags, Ints, Records
from metercast.stream.calendar import HOUR
from metercast.stream.ingest.registers.integration import LONGEST_GAP_S, TALLY, integrate, slot_for
from metercast.stream.meters.layout import RAW_READING
from metercast.stream.readings import EARLIEST_START, ENERGY, LATEST_START, NET, reading_rows

_NET_ENERGY = 0  # the rank of readings that need no conversion
_MOSTLY = 0.9


def net_energy(readings: Records, series: Ints, phase_s: int) -> Records:
    """Convert one meter's readings, which are in order of series and time.

    If the meter tells its energy in several ways, the most exact counts. The next counts only before and after it.
    """
    ranks = _ranks(readings)
    is_in_range = (readings["start"] >= EARLIEST_START) & (readings["start"] < LATEST_START)
    has_value = np.isfinite(readings["value"])
    is_usable = is_in_range & (has_value | (readings["kind"] == ENERGY))

    result = readings[:0]
    for rank in np.unique(ranks[is_usable]):
        chosen = is_usable & (ranks == rank)
        energy = readings[chosen] if rank == _NET_ENERGY else _convert(readings[chosen], series[chosen], phase_s)
        result = np.concatenate([result, _outside(energy, result)])
    return result


def _ranks(readings: Records) -> Ints:
    """Rank each reading by how exact its way of telling energy is, from 0: by its kind, and net before two channels."""
    has_direction = readings["channel"] != NET
    ranks: Ints = 2 * readings["kind"] + has_direction
    if has_direction.any():  # import and export belong together, whatever their kinds
        ranks[has_direction] = ranks[has_direction].min()
    return ranks


def _outside(readings: Records, better: Records) -> Records:
    """Return the readings that lie wholly before or after the better ones that have a value."""
    known = better[~np.isnan(better["value"])]
    if len(known) == 0:
        return readings
    is_before = readings["start"] + readings["interval_s"] <= known["start"].min()
    is_after = readings["start"] >= (known["start"] + known["interval_s"]).max()
    outside: Records = readings[is_before | is_after]
    return outside


def _convert(readings: Records, series: Ints, phase_s: int) -> Records:
    """Convert the readings of one rank, a stretch of time at once."""
    stretch = _stretch_starts(readings, series, phase_s).searchsorted(readings["start"], "right")
    stretches = np.split(stretch.argsort(kind="stable"), np.bincount(stretch).cumsum()[:-1])
    return np.concatenate([_convert_stretch(readings[rows], series[rows], phase_s) for rows in stretches if len(rows)])


def _stretch_starts(readings: Records, series: Ints, phase_s: int) -> Ints:
    """Return the times to cut at: after a long gap, so that a wild stamp costs no memory, and at a new interval."""
    times = np.unique(readings["start"])
    after_gaps: Ints = times[1:][np.diff(times) > LONGEST_GAP_S]
    if (readings["kind"] != ENERGY).any():
        return after_gaps
    starts = readings["start"][1:]
    has_new_interval = (np.diff(readings["interval_s"]) != 0) & (np.diff(series) == 0)
    is_on_the_hour = (starts - phase_s) % HOUR == 0
    return np.union1d(after_gaps, starts[has_new_interval & is_on_the_hour])


def _convert_stretch(readings: Records, series: Ints, phase_s: int) -> Records:
    """Add every series to equal slots, and return a reading for each slot that they cover wholly."""
    slot_s = _slot_length(readings, phase_s)
    first_s = int((readings["start"].min() - phase_s) // slot_s * slot_s + phase_s)
    slots = np.zeros((_ends(readings).max() - first_s) // slot_s, TALLY)
    expected_s = slots["expected_s"]  # A series is expected from its first reading to its last.
    for rows in np.split(readings, np.flatnonzero(np.diff(series)) + 1):
        rows = rows[_is_last_with_its_stamp(rows)]
        integrate(_as_raw_readings(rows), int(rows["kind"][0]), first_s, slot_s, slots)
        first_slot = (rows["start"][0] - first_s) // slot_s
        end_slot = (_ends(rows)[-1] - first_s + slot_s - 1) // slot_s
        expected_s[first_slot:end_slot] += slot_s

    whole = np.flatnonzero((slots["covered_s"] == expected_s) & (expected_s > 0))
    starts = first_s + slot_s * whole
    latest = _latest_before(readings["start"], starts + slot_s)
    return reading_rows(
        len(whole),
        start=starts,
        interval_s=slot_s,
        meter=readings["meter"][0],
        value=slots["kwh"][whole].round(9),
        estimated=slots["estimated"][whole],
        temperature_c=readings["temperature_c"][latest],
        humidity_pct=readings["humidity_pct"][latest],
    )


def _slot_length(readings: Records, phase_s: int) -> int:
    """Return the readings' own interval if they keep to one, and else a length that suits their usual step."""
    starts = readings["start"]
    has_interval = readings["interval_s"] > 0
    intervals = readings["interval_s"][has_interval]
    has_interval_energy = (has_interval & (readings["kind"] == ENERGY)).any()
    is_on_grid = has_interval.all() and ((starts - phase_s) % intervals == 0).mean() > _MOSTLY
    if has_interval_energy or is_on_grid:
        return int(np.gcd.reduce(intervals))
    steps = np.diff(np.unique(starts))
    return slot_for(int(np.median(steps)) if len(steps) else HOUR)


def _ends(readings: Records) -> Ints:
    """Return when each reading is over. A total or a sample takes no time."""
    ends: Ints = readings["start"] + np.where(readings["kind"] == ENERGY, readings["interval_s"], 0)
    return ends


def _is_last_with_its_stamp(rows: Records) -> Flags:
    """Of two rows with one stamp, the later is a correction and replaces the other."""
    is_last: Flags = np.diff(rows["start"], append=-1) != 0
    return is_last


def _as_raw_readings(rows: Records) -> Records:
    fields = ["value", "start", "interval_s", "channel", "estimated"]
    raw = np.zeros(len(rows), RAW_READING)
    raw[fields] = rows[fields]
    return raw


def _latest_before(stamps: Ints, times: Ints) -> Ints:
    """Return the index of the latest stamp before each time, or of the earliest stamp if none is before it."""
    order = stamps.argsort(kind="stable")
    latest: Ints = order[(stamps[order].searchsorted(times) - 1).clip(min=0)]
    return latest
