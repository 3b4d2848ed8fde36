"""Undoing what libraries do to the caller's program when they are first imported."""

import os
import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

_VARIABLES = (
    "KMP_DUPLICATE_LIB_OK",  # set by threadpoolctl, which river brings in
    "KMP_INIT_AT_FORK",  # set by scikit-learn, which LightGBM brings in
    "TORCHINDUCTOR_CACHE_DIR",  # set by PyTorch's optimisers and its count of FLOPs
)


@contextmanager
def surroundings_kept() -> Iterator[None]:
    """Take back the warning filters, environment variables and random draws of modules imported in this block."""
    module_count = len(sys.modules)
    filters = list(warnings.filters)
    random_state = random.getstate()
    unset = [name for name in _VARIABLES if name not in os.environ]
    try:
        yield
    finally:
        if len(sys.modules) != module_count:
            cast(list[Any], warnings.filters)[:] = filters
            random.setstate(random_state)
        for name in unset:
            os.environ.pop(name, None)
