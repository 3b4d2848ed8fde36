"""Tariffs, phases and directions that a table gives apart, added up to one net reading for each meter and stamp."""

import numpy as np

from metercast.consumers.files.rows import PART
from metercast.consumers.messages.channels import net_of
from metercast.stream.arrays import Flags, Floats, Ints, Records
from metercast.stream.readings import ENERGY, EXPORT, NET


def add_parts(rows: Records, series: Ints) -> Records:
    """Replace the rows that are parts with their sums. The rows are in order of series and start.

    A meter keeps its parts, for `netting`, unless all are interval energy and those of each stamp have one length.
    """
    is_part = (rows["flags"] & PART) != 0
    is_corrected_by_next = np.append((np.diff(series) == 0) & (np.diff(rows["reading"]["start"]) == 0), False)
    part_rows = rows[is_part & ~is_corrected_by_next]
    part_rows = part_rows.take(np.lexsort([part_rows["reading"]["start"], part_rows["reading"]["meter"]]))
    parts = part_rows["reading"]

    # A group is the parts of one meter and stamp. Its sum starts as a copy of its first row.
    starts_group = (np.diff(parts["meter"], prepend=-1) != 0) | (np.diff(parts["start"], prepend=0) != 0)
    group = starts_group.cumsum() - 1
    sum_rows = part_rows[starts_group]
    sum_rows["series"] = 0
    sums = sum_rows["reading"]
    sums["value"] = _net_values(parts, group, sums["meter"])
    sums["estimated"] = np.bincount(group, weights=parts["estimated"]) > 0
    sums["channel"] = NET

    is_unaligned = (parts["kind"] != ENERGY) | (parts["interval_s"] != sums["interval_s"][group])
    unaligned_meters = parts["meter"][is_unaligned]
    is_kept = ~is_part | np.isin(rows["reading"]["meter"], unaligned_meters)
    return np.concatenate([rows[is_kept], sum_rows[~np.isin(sums["meter"], unaligned_meters)]])


def _net_values(parts: Records, group: Ints, meter_of_group: Ints) -> Floats:
    """Return each group's import less its export."""
    is_export = parts["channel"] == EXPORT
    is_filled = ~np.isnan(parts["value"])
    values = np.where(is_filled, parts["value"], 0)
    imported = np.bincount(group, weights=values * ~is_export).astype(float)
    exported = np.bincount(group, weights=np.abs(values) * is_export).astype(float)
    import_counts = np.bincount(group, weights=is_filled & ~is_export).astype(int)
    imported[~_has_enough_parts(import_counts, meter_of_group)] = np.nan
    return net_of(imported, exported)


def _has_enough_parts(counts: Ints, meters: Ints) -> Flags:
    """Return which groups have as many filled parts as most of their meter's groups have.

    Tariffs take turns, so one part of two is all there is. Phases do not, so two parts of three are too few.
    """
    has_enough = counts > 0
    filled_groups = np.bincount(meters, weights=counts > 0)
    for count in range(2, counts.max() + 1):
        is_usual = np.bincount(meters, weights=counts >= count) >= filled_groups / 2
        has_enough &= (counts >= count) | ~is_usual[meters]
    return has_enough
