"""Arrow tables as DataFrames, quickly. For a few rows, `to_pandas` takes as long as the forecast does."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

try:
    from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]
except ImportError:  # It came with pandas 3.
    create_dataframe_from_blocks = None


class FrameMaker:
    """Converts tables of one schema, whose pandas types it works out only once."""

    def __init__(self, schema: pa.Schema) -> None:
        empty = schema.empty_table().to_pandas()
        self._names = empty.columns
        self._types = empty.dtypes.tolist()

    def __call__(self, table: pa.Table) -> pd.DataFrame:
        frame: pd.DataFrame
        if create_dataframe_from_blocks is None:
            frame = table.to_pandas()
        else:
            blocks = [(self._block(place, column), np.array([place])) for place, column in enumerate(table.columns)]
            frame = create_dataframe_from_blocks(blocks, pd.RangeIndex(len(table)), self._names.copy())
        return frame

    def _block(self, place: int, column: pa.ChunkedArray) -> Any:
        """Return a column as pandas holds it. Arrow's own memory is read-only, so numbers and stamps are copied."""
        dtype = self._types[place]
        if isinstance(dtype, np.dtype):
            return np.array(column.to_numpy(), ndmin=2)
        return dtype.__from_arrow__(column).copy()
