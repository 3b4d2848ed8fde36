"""The weekday of a day that is counted from 1970, for numbers, arrays and tensors alike."""

from typing import TypeVar

from torch import Tensor

from metercast.stream.arrays import Ints

Days = TypeVar("Days", int, Ints, Tensor)

DAYS_A_WEEK = 7
THURSDAY = 3  # Day 0, the first of January 1970, was a Thursday.
SATURDAY = 5


def weekday_of(day: Days) -> Days:
    """Return 0 for a Monday, up to 6 for a Sunday."""
    return (day + THURSDAY) % DAYS_A_WEEK
