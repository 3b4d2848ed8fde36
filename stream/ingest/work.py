"""What the stages pass to each other."""

from typing import NamedTuple

from metercast.stream.jit import compiled
from metercast.stream.meters.store import PagePool
from metercast.stream.readings import Outcome, Reading
from metercast.stream.structs import Array, Int64, Struct, UInt8, dtype_of


class Counts(Struct):
    """How far a batch has come."""

    readings: Int64  # that are done
    windows: Int64  # that are written
    pages_needed: Int64  # in the store, to go on
    gaps: Int64  # slots that were replaced because nothing came
    outliers: Int64  # slots that were replaced because what came was faulty
    discards: Int64  # that are written


class Discard(Struct):
    """A reading that had been kept waiting, and was given up."""

    reading: Reading
    outcome: UInt8  # one of REJECTIONS
    cause: Int64  # the index in the batch of the same meter's reading that it was given up at


COUNTS = dtype_of(Counts)
DISCARD = dtype_of(Discard, align=False)


class Work(NamedTuple):
    """What a stage may change, apart from the meter."""

    pool: PagePool
    counts: Counts
    discards: Array[Discard]


@compiled
def discard(work: Work, reading: Reading, outcome: Outcome) -> Discard:
    """Report that a reading of an earlier message has been given up, and return the report."""
    report = work.discards[work.counts.discards]
    report.reading = reading
    report.outcome = outcome.value
    report.cause = work.counts.readings
    work.counts.discards += 1
    return report


class Timing(NamedTuple):
    """Where a reading lies in time, once its stamp is moved onto the grid of its interval."""

    start: int  # seconds since 1970
    offset_s: int  # the same, counted from the start of the zone's hour 0
    hour: int
    length_s: int  # NO_INTERVAL_S for a register's total or a power sample, which are moments
