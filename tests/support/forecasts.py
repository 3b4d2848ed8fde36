"""Comparing tables of forecasts."""

import numpy as np
import pandas as pd

VALUES = ["kwh", "q10", "q50", "q90"]
KEY = ["meter_id", "target_start", "horizon"]


def assert_same_forecasts(got, wanted):
    """The same rows, each once, with values equal to 1e-4 of the meter's size."""
    got, wanted = (
        table.assign(target_start=pd.to_datetime(table["target_start"], utc=True).dt.as_unit("s"))
        .astype({"meter_id": str, "horizon": int, "last_hour_kwh": float})
        .sort_values(KEY, ignore_index=True)
        for table in (got, wanted)
    )
    assert len(wanted)
    assert not got.duplicated(KEY).any()
    pd.testing.assert_frame_equal(got[[*KEY, "model", "basis"]], wanted[[*KEY, "model", "basis"]])
    np.testing.assert_allclose(got["last_hour_kwh"], wanted["last_hour_kwh"], rtol=1e-6)
    size = wanted["q90"].abs().groupby(wanted["meter_id"]).transform("mean")
    assert (got[VALUES] - wanted[VALUES]).abs().div(size + 1e-9, axis=0).max(axis=None) < 1e-4
