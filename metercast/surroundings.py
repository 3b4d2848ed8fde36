"""Undoing what libraries do to the caller's program when they are first imported."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

# river brings in threadpoolctl, which sets the first. PyTorch's optimisers and its count of FLOPs set the second.
_VARIABLES = ("KMP_DUPLICATE_LIB_OK", "TORCHINDUCTOR_CACHE_DIR")


@contextmanager
def surroundings_kept() -> Iterator[None]:
    """Take back the warning filters and environment variables that modules add as they are imported in this block."""
    module_count = len(sys.modules)
    filters = list(warnings.filters)
    unset = [name for name in _VARIABLES if name not in os.environ]
    try:
        yield
    finally:
        if len(sys.modules) != module_count:
            cast(list[Any], warnings.filters)[:] = filters
        for name in unset:
            os.environ.pop(name, None)
