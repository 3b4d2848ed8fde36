"""Zones, daylight saving and holidays."""

from datetime import UTC, datetime

import numpy as np
import pytest

from metercast.stream.calendar import HOUR, Calendar
from tests.support.engines import Feed
from tests.support.feeds import H0, T0, series


def test_hours_in_india_start_at_half_past():
    feed = Feed(timezone="Asia/Kolkata")
    feed.send(series([0.1, 0.2, 0.4, 0.8], 1800, T0 + 1800))
    assert list(feed.calendar.start_of(feed.windows.origin)) == [T0 + 1800, T0 + 5400]
    np.testing.assert_allclose(feed.windows.last_actual, [0.3, 1.2], rtol=1e-6)
    assert list(feed.windows.local_hour % 24) == [7, 8]


@pytest.mark.parametrize("zone", ["Europe/Zurich", "America/St_Johns", "Australia/Adelaide", "Asia/Kathmandu", "UTC"])
def test_local_hours_match_the_zone_database(zone):
    calendar = Calendar(zone)
    year = H0 + np.arange(9000)
    clocks = [datetime.fromtimestamp(start, calendar.zone) for start in calendar.start_of(year)]
    assert [clock.replace(tzinfo=UTC).timestamp() for clock in clocks] == list(calendar.local(year) * HOUR)


@pytest.mark.parametrize("month", [3, 10])
def test_earlier_days_follow_the_clock_across_daylight_saving(month):
    feed = Feed(timezone="Europe/Zurich")
    start = int(datetime(2026, month, 1, tzinfo=UTC).timestamp())
    span = start // HOUR + np.arange(33 * 24)
    feed.send(series(1 + feed.calendar.local(span) % 24 / 100, HOUR, start))
    days = feed.windows.load[-1].reshape(21, 24)
    assert (days == days[-1]).mean() > 0.99


def test_holidays_are_those_of_the_local_day():
    feed = Feed(timezone="America/Los_Angeles", holidays="US-CA")
    feed.send(series([1, 1], HOUR, int(datetime(2026, 7, 4, 5, tzinfo=UTC).timestamp())))
    # Friday the 3rd is observed as well. The second window is for midnight on the 4th.
    assert feed.windows.holidays[:, 13:].tolist() == [[False, True, True, False], [True, True, False, False]]
