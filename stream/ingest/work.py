"""What the stages pass to each other."""

from typing import NamedTuple

from metercast.stream.meters.store import PagePool
from metercast.stream.structs import Int64, Struct, dtype_of


class Counts(Struct):
    """How far a batch has come."""

    readings: Int64  # that are done
    windows: Int64  # that are written
    pages_needed: Int64  # in the store, to go on
    gaps: Int64  # slots that were replaced because nothing came
    outliers: Int64  # slots that were replaced because what came was faulty
    discarded: Int64  # readings that had been set aside, and were given up


COUNTS = dtype_of(Counts)


class Work(NamedTuple):
    """What a stage may change, apart from the meter."""

    pool: PagePool
    counts: Counts


class Timing(NamedTuple):
    """Where a reading lies in time, once its stamp is moved onto the grid of its interval."""

    start: int  # seconds since 1970
    offset_s: int  # the same, counted from the start of the zone's hour 0
    hour: int
    length_s: int  # NO_INTERVAL_S for a register's total or a power sample, which are moments
