"""A meter whose row of the meters table changes ends up as if the table had always been so."""

import numpy as np
import pytest

from metercast.stream.engine import Engine
from metercast.stream.ingest.apply import Ingest, Receipt
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from metercast.stream.settings import EngineSettings
from metercast.stream.site import Meter, Site
from tests.support.engines import forecasts_of, shipped_engine
from tests.support.feeds import T0, series

KWH = np.random.default_rng(0).uniform(0.1, 1, 4 * 24 * 23)
CHANGE = len(KWH) - 4 * 5 - 2  # This falls inside an hour.


def site_with(**row):
    return Site(EngineSettings(), {"m": Meter(**row)})


def last_window(*sites_and_rows):
    store = MeterStore()
    windows = []
    for site, rows in sites_and_rows:
        windows += Ingest(site).windows(store, Readings(["m"], rows), Receipt())
    return windows[-1].take(slice(-1, None))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"multiplier": 200}),
        ({"multiplier": 200}, {}),
        ({"multiplier": 3}, {"multiplier": -1}),
        ({}, {"multiplier": 0}),
        ({}, {"timezone": "America/New_York", "holidays": "US"}),
        ({"timezone": "Europe/Berlin"}, {"timezone": "Asia/Tokyo", "multiplier": 2}),
    ],
)
def test_the_window_is_that_of_a_meter_that_always_had_the_new_row(before, after):
    rows = series(KWH)
    got = last_window((site_with(**before), rows[:CHANGE]), (site_with(**after), rows[CHANGE:]))
    wanted = last_window((site_with(**after), rows))
    for name in ("load", "quarters", "local_hour", "holidays", "estimated"):
        np.testing.assert_allclose(getattr(got, name), getattr(wanted, name), rtol=1e-5, err_msg=name)


def test_the_zeros_of_a_multiplier_of_zero_are_forgotten():
    rows = series(KWH)
    load = last_window((site_with(multiplier=0), rows[:CHANGE]), (site_with(), rows[CHANGE:])).load[0]
    np.testing.assert_allclose(load[-5:], KWH[-20:].reshape(5, 4).sum(1), rtol=1e-6)
    assert np.isnan(load[:-6]).all()


@pytest.mark.parametrize(("before", "factor"), [(1, 50), (0, 0)])
def test_a_sweep_follows_the_new_multiplier_unless_that_would_leave_no_history(before, factor):
    now = T0 + 900 * len(KWH) + 4 * 3600 - 10

    def swept(first, second):
        engine = Engine(site_with(multiplier=first), shipped_engine().model)
        store = MeterStore()
        forecasts_of(engine, Readings(["m"], series(KWH)), store=store)
        engine.use_site(site_with(multiplier=second))
        return engine.sweep(store, engine.due(store, now), now).forecasts["kwh"].to_pylist()

    (unchanged,) = swept(1, 1)
    assert swept(before, 50) == pytest.approx([factor * unchanged], rel=1e-3, abs=1e-3)


def test_a_forecast_in_the_old_scale_is_not_scored():
    rows = series(KWH)
    engine = Engine(site_with(), shipped_engine().model)
    store = MeterStore()
    forecasts_of(engine, Readings(["m"], rows[:-8]), store=store)
    engine.use_site(site_with(multiplier=100))
    (scores,) = engine.step([(store, Readings(["m"], rows[-8:]))]).scores
    assert scores.hour.tolist() == [rows["start"][-1] // 3600]
