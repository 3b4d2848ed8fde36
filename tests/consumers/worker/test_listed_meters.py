"""Meters of the meters table count as being without a forecast, though they have never reported."""

import time
from types import SimpleNamespace

import numpy as np
import pytest

from metercast.consumers.worker.listed_meters import ListedMeters
from metercast.stream.meters.store import MeterStore
from metercast.stream.site import Meter
from tests.support.feeds import T0
from tests.support.service import count, reading


def by_number(meter_ids):
    return np.array([int(meter_id) % 3 for meter_id in meter_ids])


def test_each_absent_meter_is_counted_by_one_worker_as_meters_and_the_table_change():
    table = {str(number): Meter() for number in range(9)} | {"9": Meter(role="feeder", rating_kw=100)}
    stores = {partition: MeterStore() for partition in range(3)}
    workers = [(ListedMeters(), {0: stores[0], 2: stores[2]}), (ListedMeters(), {1: stores[1]})]

    def counts():
        return [listed.count_absent(table, by_number, own) for listed, own in workers]

    assert counts() == [6, 3]
    stores[0].rows_of(["0", "3", "300"])
    assert counts() == [4, 3]
    stores[0].erase(np.array([0]))
    assert counts() == [5, 3]
    table = {"3": Meter(), "4": Meter()}
    assert counts() == [0, 1]


@pytest.mark.parametrize("service", ["confluent"], indirect=True)
def test_the_ratio_counts_silent_held_and_stale_meters_and_follows_the_clock(service, tmp_path, monkeypatch):
    table = tmp_path / "meters.csv"
    table.write_text("meter_id\nfresh\n" + "".join(f"silent-{number}\n" for number in range(6)))
    worker = service.worker(clock=lambda: T0 + 5 * 3600 + 60, meters_table=table)

    def expected_and_ratio():
        return count(worker, "expected_meters"), count(worker, "meters_without_forecast_ratio", hour="current")

    service.produce([])
    worker.run(None, until_idle=True)
    assert expected_and_ratio() == (7, 1)

    messages = [("fresh", 4, 3600), ("unlisted", 4, 3600), ("stale", 1, 3600), ("held", 4, None)]
    service.produce([(name.encode(), reading(name, hour, interval_s=length)) for name, hour, length in messages])
    worker.run(None, until_idle=True)
    assert (count(worker, "meters"), *expected_and_ratio()) == (4, 10, 0.8)

    an_hour_on = SimpleNamespace(monotonic=lambda: time.monotonic() + 3600)
    monkeypatch.setattr("metercast.monitoring.metrics.time", an_hour_on)
    assert expected_and_ratio() == (10, 1)
