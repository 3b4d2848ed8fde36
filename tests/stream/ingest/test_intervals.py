"""Learning a meter's interval from its stamps, and stamps off the grid."""

import numpy as np
import pytest

from metercast.stream.calendar import HOUR
from metercast.stream.readings import Outcome
from tests.support.engines import Feed
from tests.support.feeds import T0, series


def test_an_unstated_interval_is_learnt_before_anything_is_published():
    feed = Feed()
    rows = series([1, 2, 3, 4, 5], HOUR)
    rows["interval_s"] = 0
    assert feed.send(rows[:2]) == []
    assert feed.send(rows[2:]) == [0, 1, 2, 3, 4]
    assert list(feed.windows.last_actual) == [1, 2, 3, 4, 5]


def test_one_step_of_an_hour_is_not_taken_for_the_interval():
    feed = Feed()
    rows = series(np.full(12, 0.25))
    rows["interval_s"] = 0
    feed.send(rows[[0, 4, 5, 6, 7, 8, 9, 10, 11]])
    np.testing.assert_allclose(feed.history([1, 2]), 1)


def test_daily_readings_without_an_interval_are_rejected():
    feed = Feed()
    rows = series(np.ones(6), HOUR)
    rows["start"] = T0 + 86400 * np.arange(6)
    rows["interval_s"] = 0
    assert feed.send(rows) == []
    assert list(feed.receipt.outcomes[3:]) == [Outcome.UNKNOWN_INTERVAL] * 3


@pytest.mark.parametrize(("first", "second"), [(1800, 900), (900, 3600), (1200, 1800)])
@pytest.mark.parametrize("stated", [True, False])
def test_a_meter_may_change_its_interval(first, second, stated):
    feed = Feed()
    parts = [series(np.full(30 * HOUR // s, s / HOUR), s, T0 + n * 30 * HOUR) for n, s in enumerate([first, second])]
    for rows in parts:
        rows["interval_s"] *= stated
    feed.send(*parts)
    settled = range(60) if stated else [*range(30), *range(43, 60)]
    np.testing.assert_allclose(feed.history(settled), 1, rtol=1e-6)


def test_jitter_is_forgiven_and_a_stamp_off_the_grid_is_rejected():
    feed = Feed()
    rows = series([1, 1, 1, 1, 50])
    rows["start"] += [2, -3, 20, -1, 400]
    assert feed.send(rows) == [0]
    assert feed.windows.last_actual[0] == 4
    assert feed.receipt.outcomes[4] == Outcome.MISALIGNED


@pytest.mark.parametrize("interval_s", [900, 1800, 3600])
def test_an_interval_is_learnt_from_stamps_that_are_minutes_off(interval_s):
    rows = series(np.ones(48 * 3600 // interval_s), interval_s)
    rows["start"] += np.resize([0, 1, -1, 1], len(rows)) * (interval_s // 20)
    rows["interval_s"] = 0
    assert Feed().send(rows) == list(range(48))
