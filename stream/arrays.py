"""Names for the types of NumPy's arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one element of a structured array whose fields have no `Struct`
