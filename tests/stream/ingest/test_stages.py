"""Readings into hours, and when a forecast is triggered."""

import numpy as np
import pytest

from metercast.stream.calendar import HOUR
from metercast.stream.readings import Outcome
from tests.support.engines import Feed
from tests.support.feeds import T0, series


@pytest.mark.parametrize("interval_s", [1, 60, 300, 600, 900, 1200, 1800, 3600])
def test_readings_of_any_length_sum_into_hours(interval_s):
    kwh = np.random.default_rng(0).uniform(0, 0.5, 3 * HOUR // interval_s)
    feed = Feed()
    assert feed.send(series(kwh, interval_s)) == [0, 1, 2]
    np.testing.assert_allclose(feed.windows.last_actual, kwh.reshape(3, -1).sum(1), rtol=1e-5)


def test_only_the_reading_that_completes_an_hour_triggers():
    feed = Feed()
    rows = series([1, 2, 3, 4])
    assert feed.send(rows[[3, 0, 2]]) == []
    assert feed.send(rows[[1]]) == [0]
    assert feed.send(rows) == []
    assert list(feed.receipt.outcomes) == [Outcome.REPEATED] * 4


def test_a_reading_of_the_next_hour_closes_an_incomplete_one():
    feed = Feed()
    rows = series([0.1, 0.2, 0.3, 9, 0.5])
    assert feed.send(rows[:3]) == []
    assert feed.send(rows[4:]) == [0]
    assert feed.windows.load[0, -1] == pytest.approx(0.6 + 0.2)
    assert np.isnan(feed.windows.last_actual[0])


def test_a_message_of_many_hours_triggers_once_from_its_newest():
    assert Feed().send(series(np.ones(18), ends_message=np.arange(18) == 17)) == [3]


@pytest.mark.parametrize("gap", [5, 30, 24 * 100])
def test_a_long_gap_gives_no_forecasts_for_the_hours_skipped(gap):
    feed = Feed()
    assert feed.send(series(np.ones(8)), series(np.ones(8), start=T0 + gap * HOUR + HOUR)) == [0, 1, gap + 1, gap + 2]


def test_the_first_hour_after_a_long_gap_is_forecast_from_once_confirmed():
    feed = Feed()
    assert feed.send(series([1, 2], HOUR), series([3], HOUR, T0 + 50 * HOUR)) == [0, 1]
    assert feed.send(series([4], HOUR, T0 + 51 * HOUR)) == [50, 51]
    assert list(feed.windows.last_actual) == [1, 2, 3, 4]


def test_a_correction_helps_later_forecasts_and_triggers_none():
    feed = Feed()
    feed.send(series(np.full(400, 0.25)))
    assert feed.send(series([0.75], start=T0 + 60 * HOUR), series([0.75], start=T0 + 40 * HOUR)) == []
    assert list(feed.receipt.outcomes) == [Outcome.LATE, Outcome.TOO_LATE]
    assert list(feed.history([40, 60])) == [1, 1.5]


def test_an_estimate_or_a_null_never_replaces_an_actual():
    feed = Feed()
    feed.send(series([1, 2], HOUR, estimated=[False, True]))
    assert feed.estimated(range(2)) == [1]
    feed.send(series([5, 6], HOUR, estimated=[True, False]), series([np.nan, 65535], HOUR))
    assert list(feed.history(range(2))) == [1, 6]
    assert feed.estimated(range(2)) == []
