"""Tariffs, phases and directions that a table gives apart, added up to one net reading for each meter and stamp."""

import numpy as np

from metercast.consumers.files.rows import PART
from metercast.consumers.messages.channels import net_of
from metercast.stream.arrays import Flags, Ints, Records
from metercast.stream.readings import ENERGY, EXPORT, NET


def add_parts(rows: Records, series: Ints) -> Records:
    """The rows are in order of series and start. Parts that do not line up are left for netting."""
    readings = rows["reading"]
    is_part = rows["flags"] & PART > 0
    is_corrected = np.append((np.diff(series) == 0) & (np.diff(readings["start"]) == 0), False)
    parts = rows[is_part & ~is_corrected]
    parts = parts.take(np.lexsort([parts["reading"]["start"], parts["reading"]["meter"]]))
    each = parts["reading"]
    is_first = (np.diff(each["meter"], prepend=-1) != 0) | (np.diff(each["start"], prepend=0) != 0)
    group = is_first.cumsum() - 1
    sums = parts[is_first]
    total = sums["reading"]
    is_export = each["channel"] == EXPORT
    is_filled = ~np.isnan(each["value"])

    values = np.where(is_filled, each["value"], 0)
    counts = np.bincount(group, is_filled & ~is_export)
    imported = np.where(_is_whole(counts.astype(int), total["meter"]), np.bincount(group, values * ~is_export), np.nan)
    total["value"] = net_of(imported, np.bincount(group, np.abs(values) * is_export).astype(float))
    total["estimated"] = np.bincount(group, each["estimated"]) > 0
    total["channel"] = NET
    sums["series"] = 0

    unaligned = each["meter"][(each["kind"] != ENERGY) | (each["interval_s"] != total["interval_s"][group])]
    is_kept = ~is_part | np.isin(readings["meter"], unaligned)
    return np.concatenate([rows[is_kept], sums[~np.isin(total["meter"], unaligned)]])


def _is_whole(counts: Ints, meters: Ints) -> Flags:
    """Tariffs take turns and phases do not, so a sum needs as many parts as most of its meter's have."""
    is_whole = counts > 0
    filled = np.bincount(meters, counts > 0)
    for count in range(2, counts.max() + 1):
        is_whole &= (counts >= count) | (np.bincount(meters, counts >= count) < filled / 2)[meters]
    return is_whole
