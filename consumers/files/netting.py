"""A meter's registers, power samples and separate channels as net interval energy, by the engine's own arithmetic."""

import numpy as np

from metercast.stream.arrays import Ints, Records
from metercast.stream.calendar import HOUR
from metercast.stream.ingest.registers.integration import LONGEST_GAP_S, TALLY, integrate, slot_for
from metercast.stream.meters.layout import ENTRY
from metercast.stream.readings import EARLIEST_START, ENERGY, LATEST_START, NET, reading_rows


def netted(readings: Records, series: Ints, phase_s: int) -> Records:
    """One meter's, in order of series and time. Where it tells its energy in two ways, the more exact counts."""
    ranks = 2 * readings["kind"] + (readings["channel"] != NET)
    usable = (readings["start"] >= EARLIEST_START) & (readings["start"] < LATEST_START)
    usable &= (readings["kind"] == ENERGY) | np.isfinite(readings["value"])
    result = readings[:0]
    # Import and export belong together, whatever their kinds.
    ranks = np.where(ranks % 2, ranks[ranks % 2 == 1].min(initial=255), ranks)
    for rank in np.unique(ranks[usable]):
        group = usable & (ranks == rank)
        part = _in_stretches(readings[group], series[group], phase_s) if rank else readings[group]
        if len(known := result[~np.isnan(result["value"])]):
            is_before = part["start"] + part["interval_s"] <= known["start"].min()
            part = part[is_before | (part["start"] >= (known["start"] + known["interval_s"]).max())]
        result = np.concatenate([result, part])
    return result


def _in_stretches(readings: Records, series: Ints, phase_s: int) -> Records:
    """Cut where nothing came for long, so that a wild stamp costs no memory, and where the interval changes."""
    starts = readings["start"]
    times = np.unique(readings["start"])
    changes = (np.diff(readings["interval_s"]) != 0) & (np.diff(series) == 0) & ((starts[1:] - phase_s) % HOUR == 0)
    cuts = np.union1d(
        times[1:][np.diff(times) > LONGEST_GAP_S], starts[1:][changes & (readings["kind"] == ENERGY).all()]
    )
    stretch = cuts.searchsorted(starts, "right")
    parts = np.split(stretch.argsort(kind="stable"), np.bincount(stretch).cumsum()[:-1])
    return np.concatenate([_slots(readings[rows], series[rows], phase_s) for rows in parts if len(rows)])


def _slots(readings: Records, series: Ints, phase_s: int) -> Records:
    starts = readings["start"]
    lengths = readings["interval_s"] * (readings["kind"] == ENERGY)
    steps = np.diff(np.unique(starts))
    stated = readings["interval_s"][readings["interval_s"] > 0]
    on_grid = len(stated) == len(readings) and ((starts - phase_s) % stated == 0).mean() > 0.9
    usual_s = int(np.median(steps)) if len(steps) else HOUR
    slot_s = int(np.gcd.reduce(stated)) if on_grid or lengths.any() else slot_for(usual_s)
    first_s = (starts.min() - phase_s) // slot_s * slot_s + phase_s
    slots = np.zeros(((starts + lengths).max() - first_s) // slot_s, TALLY)
    expected_s = np.zeros(len(slots), int)
    for rows in np.split(readings, np.flatnonzero(np.diff(series)) + 1):
        rows = rows[np.diff(rows["start"], append=-1) != 0]  # of two with one stamp, the later is a correction
        entries = np.zeros(len(rows), ENTRY)
        entries[["value", "start", "interval_s", "channel", "estimated"]] = rows[
            ["value", "start", "interval_s", "channel", "estimated"]
        ]
        integrate(entries, int(rows["kind"][0]), int(first_s), slot_s, slots)
        end_s = rows["start"][-1] + rows["interval_s"][-1] * (rows["kind"][-1] == ENERGY)
        expected_s[(rows["start"][0] - first_s) // slot_s : -((first_s - end_s) // slot_s)] += slot_s
    whole = np.flatnonzero((slots["covered_s"] == expected_s) & (expected_s > 0))
    out = reading_rows(len(whole), start=first_s + slot_s * whole, interval_s=slot_s, meter=readings["meter"][0])
    out["value"] = slots["kwh"][whole].round(9)
    out["estimated"] = slots["estimated"][whole]
    # Each slot has the weather of the last reading before its end.
    order = starts.argsort(kind="stable")
    latest = order[(starts[order].searchsorted(out["start"] + slot_s) - 1).clip(0)]
    out["temperature_c"] = readings["temperature_c"][latest]
    out["humidity_pct"] = readings["humidity_pct"][latest]
    return out
