"""Arrow tables as DataFrames, quickly. For a few rows, `to_pandas` takes as long as the forecast does."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from metercast.stream.forecasting.hourly import FEW_ROWS, STAMP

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
        # pandas keeps the columns of one NumPy type in one block, and each of the others in its own.
        self._float_places = np.flatnonzero(empty.dtypes == np.float64)
        self._other_places = [np.array([place]) for place in np.flatnonzero(empty.dtypes != np.float64)]
        self._one_stamp: Any = pa.array([0], STAMP).to_pandas().array

    def __call__(self, table: pa.Table) -> pd.DataFrame:
        frame: pd.DataFrame
        if create_dataframe_from_blocks is None or not 0 < len(table) <= FEW_ROWS:
            frame = table.to_pandas().copy()  # Without the copy, some columns would be read-only.
            return frame
        (batch,) = table.combine_chunks().to_batches()
        columns = batch.columns
        floats = np.array([columns[place].to_numpy(zero_copy_only=False) for place in self._float_places])
        blocks = [(self._block(columns[places[0]], self._types[places[0]]), places) for places in self._other_places]
        blocks.append((floats, self._float_places))
        frame = create_dataframe_from_blocks(blocks, pd.RangeIndex(len(table)), self._names.view())
        return frame

    def _block(self, column: pa.Array, dtype: Any) -> Any:
        """Return a column as pandas holds it. Arrow's own memory is read-only, so numbers and stamps are copied."""
        if isinstance(dtype, np.dtype):
            return np.array(column.to_numpy(zero_copy_only=False), ndmin=2)
        if isinstance(dtype, pd.DatetimeTZDtype):
            stamps = self._one_stamp.repeat(len(column))
            stamps.view("i8")[:] = column.view(pa.int64()).to_numpy()
            return stamps
        return dtype.construct_array_type()(pa.array(column.to_pylist(), pa.large_string()), dtype=dtype)
