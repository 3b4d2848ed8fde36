"""Builders and runners that the tests share."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from metercast.models.folder import load_model
from metercast.models.training.examples import sample_examples
from metercast.producers.simulator.fleet import simulate
from metercast.stream.calendar import Calendar
from metercast.stream.engine import Engine
from metercast.stream.ingest.apply import Ingest, Receipt
from metercast.stream.meters.history import is_estimated, kwh_at
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings, reading_rows
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Meter, Site
from metercast.stream.windows import join_windows

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"
T0 = 1_767_571_200  # Monday 5 January 2026, midnight UTC
H0 = T0 // 3600
DAY_SHAPE = 1.5 + np.sin(np.arange(24) / 24 * 2 * np.pi)
VALUES = ["kwh", "q10", "q50", "q90"]
KEY = ["meter_id", "target_start", "horizon"]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public fleets are not in ../shared")


def require(present, hint):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(hint)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def in_a_browser(address, folder):
    """The page's DOM, as Chromium has it once loaded."""
    require(browser := shutil.which("chromium"), "needs Chromium: `apt install chromium`")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={folder / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = [browser, *flags, "--dump-dom", address]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def series(kwh, interval_s=900, start=T0, **columns):
    """Rows of one meter, a reading after the other."""
    columns = {"start": start + interval_s * np.arange(len(kwh)), "interval_s": interval_s} | columns
    return reading_rows(len(kwh), value=kwh, **columns)


def fleet(meters, days, seed=0, interval_s=900):
    batches = list(simulate(meters, days, T0, interval_s, seed, Calendar()))
    return Readings(batches[0].meter_ids, np.concatenate([batch.rows for batch in batches]))


def hourly_fleet(kwh):
    """A meter for each row."""
    rows = np.stack([series(hours, 3600, meter=meter) for meter, hours in enumerate(kwh)], 1).ravel()
    return Readings([f"m{meter}" for meter in range(len(kwh))], rows)


def messy_fleet(seed, meters=4, days=5, interval_s=None):
    """A feed with everything that can go wrong in one: gaps, nulls, faults, repeats, late and wild stamps."""
    rng = np.random.default_rng(seed)
    readings = fleet(meters, days, seed, interval_s or int(rng.choice([300, 900, 1800, 3600])))
    rows = readings.rows

    def some(share):
        return rng.random(len(rows)) < share

    rows["value"][some(0.01)] = np.nan
    rows["value"][some(0.005)] = rng.choice([65535, -9999, 3e6])
    rows["estimated"] = some(0.01)
    rows["start"][some(0.002)] = rng.choice([0, 4_070_908_800, T0 + 365 * 86400])
    rows["interval_s"][rows["meter"] == 1] = 0
    outage = T0 + rng.integers(40, 80) * 3600
    lost = some(0.02) | ((rows["meter"] == 0) & (abs(rows["start"] - outage) < rng.integers(1, 10) * 3600))
    order = np.flatnonzero(~lost).repeat(1 + some(0.02)[~lost])
    delays = (rng.random(len(order)) < 0.02) * rng.integers(0, 300, len(order))
    return Readings(readings.meter_ids, rows[order[np.argsort(np.arange(len(order)) + delays, kind="stable")]])


class Feed:
    """One meter behind the engine's ingest, without a model."""

    def __init__(self, table=None, **settings):
        self.site = Site(EngineSettings(**settings), table and {"m": Meter(**table)})
        self.calendar = self.site.calendar
        self._ingest = Ingest(self.site)
        self.store = MeterStore()
        self.receipt = Receipt()
        self._windows = []

    def send(self, *parts):
        """Returns the hours, counted from H0, from which forecasts were triggered."""
        self.receipt = Receipt()
        readings = Readings(["m"], np.concatenate(parts))
        windows = list(self._ingest.windows(self.store, readings, self.receipt))
        self._windows += windows
        return [int(origin) - H0 for part in windows for origin in part.origin]

    @property
    def windows(self):
        return join_windows(self._windows)

    def history(self, hours):
        return np.array([kwh_at.py_func(self._meter, H0 + hour) for hour in hours])

    def estimated(self, hours):
        return [hour for hour in hours if is_estimated.py_func(self._meter, H0 + hour)]

    @property
    def _meter(self):
        return self.store.meters.view(np.recarray)[0]


def last_window(kwh, **columns):
    feed = Feed()
    feed.send(series(kwh, 3600, **columns))
    return feed.windows.take(slice(-1, None))


def examples_of(readings, most=10_000):
    return sample_examples([readings], Site(EngineSettings()), most, np.random.default_rng(0))


def shipped_engine(model=None, challengers=(), publish_from=None, **settings):
    model = model or load_model("hybrid").on(torch.device("cpu"))
    return Engine(Site(EngineSettings(**settings)), model, challengers, publish_from)


def forecasts_of(engine, *batches, store=None):
    store = MeterStore() if store is None else store
    return pa.concat_tables([engine.step([(store, batch)]).forecasts for batch in batches]).to_pandas()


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
