import sys

import numba
import numpy as np
import pytest

from metercast.stream.borrowing import borrowed


@numba.njit
def fill_first(things):
    borrowed(things)[0][:] = 7


def test_a_borrowed_array_is_the_same_memory_and_keeps_its_references():
    numbers = np.zeros(3)
    references = sys.getrefcount(numbers)
    for _ in range(10):
        fill_first((numbers, 1.5, (np.zeros(1), True)))
    assert numbers.tolist() == [7, 7, 7]
    assert sys.getrefcount(numbers) == references


def test_what_numba_would_free_cannot_be_borrowed():
    with pytest.raises(TypeError, match="cannot be borrowed"):
        fill_first((np.zeros(3), "text"))
