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


def assert_totals_add_up(messages, forecasts, feeder_of):
    """Check that each feeder and the fleet have one total for each hour, which adds up that hour's forecasts."""
    hour = ["feeder", "target_start"]
    totals = pd.DataFrame([record | {"feeder": key} for key, record in messages])
    totals["target_start"] = pd.to_datetime(totals["target_start"], utc=True)
    assert not totals.duplicated(hour).any()
    got = totals.dropna(subset="kwh").set_index(hour).sort_index()
    forecasts = forecasts.assign(target_start=pd.to_datetime(forecasts["target_start"], utc=True))
    both = pd.concat([forecasts.assign(feeder="fleet"), forecasts.assign(feeder=forecasts["meter_id"].map(feeder_of))])
    wanted = both.astype({"kwh": float}).groupby(hour)["kwh"].agg(["sum", "size"])
    assert list(got.index) == list(wanted.index)
    assert list(got["meters"]) == list(wanted["size"])
    np.testing.assert_allclose(got["kwh"], wanted["sum"], rtol=1e-6, atol=1e-5)
