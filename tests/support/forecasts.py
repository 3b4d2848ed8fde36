"""Comparing tables of forecasts."""

import numpy as np
import pandas as pd

VALUES = ["kwh", "q10", "q50", "q90"]
KEY = ["meter_id", "target_start", "horizon"]


def _comparable(forecasts):
    """Give a table the same types and order, whether it came from the engine, a file or a topic."""
    target_start = pd.to_datetime(forecasts["target_start"], utc=True).dt.as_unit("s")
    types = {"meter_id": str, "horizon": int, "last_hour_kwh": float}
    return forecasts.assign(target_start=target_start).astype(types).sort_values(KEY, ignore_index=True)


def assert_same_forecasts(got, wanted):
    """Check that both have the same rows, each once, with values equal to 1e-4 of the meter's size."""
    got = _comparable(got)
    wanted = _comparable(wanted)
    assert len(wanted)
    assert not got.duplicated(KEY).any()
    pd.testing.assert_frame_equal(got[[*KEY, "model", "basis"]], wanted[[*KEY, "model", "basis"]])
    np.testing.assert_allclose(got["last_hour_kwh"], wanted["last_hour_kwh"], rtol=1e-6)
    size = wanted["q90"].abs().groupby(wanted["meter_id"]).transform("mean")
    assert (got[VALUES] - wanted[VALUES]).abs().div(size + 1e-9, axis=0).max(axis=None) < 1e-4
