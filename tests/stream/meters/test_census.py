"""The census has to agree with the forecasts that were really published."""

import numpy as np
import pytest

from metercast.stream.meters.census import COUNTED_HOURS, census
from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from tests.support.engines import shipped_engine
from tests.support.feeds import H0, T0, hourly_fleet, series


def published_by(step):
    forecasts = step.forecasts
    hours = forecasts["target_start"].cast("int64").to_numpy() // 3600
    return set(zip(forecasts["meter_id"].to_pylist(), hours.tolist(), strict=True))


@pytest.mark.parametrize(("seed", "horizon", "first_hour"), [(0, 1, 0), (1, 3, 0), (2, 48, 0), (3, 2, 30)])
def test_the_counts_are_those_of_the_published_forecasts(seed, horizon, first_hour):
    """Each meter delivers at its own times and with its own delay, some go silent, and some sweeps are missed."""
    rng = np.random.default_rng(seed)
    meters, hours = 12, 90
    readings = hourly_fleet(rng.uniform(0.2, 2, (meters, hours)))
    meter = readings.rows["meter"]
    period = rng.choice([1, 1, 4, 6, 24], meters)[meter]
    ready = (readings.rows["start"] - T0) // 3600 + 1 + rng.choice([-1, 0, 0, 3], meters)[meter]
    arrival = ready + (rng.integers(24, size=meters)[meter] - ready) % period
    arrival[ready > rng.choice([10, hours, hours], meters)[meter]] = -1

    engine = shipped_engine(horizon=horizon, publish_from=T0 + first_hour * 3600)
    store = MeterStore()
    published = set()

    def check(hour):
        found = census([store], hour)
        for target in range(hour, hour + COUNTED_HOURS):
            assert found.with_forecast(target) == sum(other == target for _, other in published)

    for hour in range(hours):
        delivered = Readings(readings.meter_ids, readings.rows[arrival == hour])
        published |= published_by(engine.step([(store, delivered)]))
        check(H0 + hour)
        now = T0 + hour * 3600 + 3590
        due = engine.due(store, now)
        if len(due.rows) and rng.random() < 0.7:
            published |= published_by(engine.sweep(store, due, now))
        check(H0 + hour)
    assert len(published) > meters * 10


def test_a_meter_whose_readings_are_all_held_counts_as_one_without_a_forecast():
    store = MeterStore()
    rows = np.concatenate([series([1] * 3, 3600), series([1], 0, meter=1)])
    shipped_engine().step([(store, Readings(["whole", "held"], rows))])
    found = census([store, MeterStore()], H0 + 3)
    assert (found.meters, found.with_forecast(H0 + 3), found.closed_hour) == (2, 1, H0 + 2)


def test_a_meter_stored_without_its_published_hours_is_counted_by_its_last_forecast():
    store = MeterStore()
    shipped_engine(horizon=2).step([(store, hourly_fleet(np.ones((1, 3))))])
    store.meters["published"] = 0
    assert census([store], H0 + 2).counts.tolist() == [0, 1, 1, 0]
