"""Array types, and the decorators that compile the per-reading loops."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
import platformdirs
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]
Records: TypeAlias = NDArray[Any]
Record: TypeAlias = Any  # one element of a structured array; compiled code reads its fields as attributes

Function = TypeVar("Function", bound=Callable[..., Any])

# numba notices a change only in a kernel's own file, not in the files of what it calls.
# A cache folder per version of this package keeps an upgrade from running stale code.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
numba.config.CACHE_DIR = str(
    Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("metercast"))
    / hashlib.sha256(_SOURCES).hexdigest()[:16]
)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return cast(Function, numba.njit(function, cache=True, nogil=True, error_model="numpy"))


def compiled(function: Function) -> Function:
    """Compile a function that only kernels call."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, error_model="numpy", **options))
