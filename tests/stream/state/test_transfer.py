import numpy as np
import pytest
from msgspec.structs import replace

from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import Readings
from metercast.stream.state.records import NO_LAYOUT
from metercast.stream.state.transfer import parcels, unpacked
from tests.support.engines import Feed, forecasts_of, shipped_engine
from tests.support.feeds import messy_fleet, series
from tests.support.forecasts import assert_same_forecasts


def test_meters_forecast_alike_after_a_move():
    engine = shipped_engine()
    readings = messy_fleet(1)
    store = MeterStore()
    early, late = (Readings(readings.meter_ids, rows) for rows in np.array_split(readings.rows, 2))
    forecasts_of(engine, early, store=store)
    moved = unpacked([*parcels(store, np.array([3, 1])), *parcels(store, np.array([0, 2]))])
    assert_same_forecasts(forecasts_of(engine, late, store=moved), forecasts_of(engine, late, store=store))


@pytest.mark.parametrize("damage", [{"layout": NO_LAYOUT}, {"pages": b""}, {"ids": ["m", "n"]}, {"ids": ["m", "m"]}])
def test_a_parcel_that_contradicts_itself_is_refused(damage):
    feed = Feed()
    feed.send(series(np.ones(8)))
    (parcel,) = parcels(feed.store, np.array([0]))
    with pytest.raises(ValueError, match=r"incomplete|does not describe"):
        unpacked([replace(parcel, **damage)])
