from typing import Annotated

import numpy as np

from metercast.stream.arrays import Floats
from metercast.stream.structs import Array, Float32, Int16, Int64, Struct, UInt8, defaults_of, dtype_of


class Inner(Struct):
    flag: UInt8
    gains: Annotated[Floats, "<f4", (2,)] = np.nan


class Outer(Struct):
    count: Int16 = 7
    inner: Inner
    start: Int64
    kwh: Float32


def test_a_class_gives_its_fields_in_order_with_their_types_and_shapes():
    inner = np.dtype([("flag", "u1"), ("gains", "<f4", (2,))], align=True)
    wanted = np.dtype([("count", "<i2"), ("inner", inner), ("start", "<i8"), ("kwh", "<f4")], align=True)
    assert dtype_of(Outer) == wanted
    assert (dtype_of(Outer).itemsize, dtype_of(Outer, align=False).itemsize) == (32, 23)


def test_defaults_reach_into_an_array_of_records():
    class Several(Struct):
        items: Annotated[Array[Outer], dtype_of(Outer, align=False), (3,)]

    assert defaults_of(Several)["items"]["count"].tolist() == [[7, 7, 7]]


def test_a_field_defaults_to_the_value_in_its_class_or_to_zero():
    (defaults,) = defaults_of(Outer)
    assert (defaults["count"], defaults["inner"]["flag"], defaults["start"]) == (7, 0, 0)
    assert np.isnan(defaults["inner"]["gains"]).all()
