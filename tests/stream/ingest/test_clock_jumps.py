"""Wild stamps, wrong clocks, outages and backlogs."""

import numpy as np
import pytest

from metercast.stream.calendar import HOUR
from metercast.stream.readings import Outcome, reading_rows
from tests.support.engines import Feed
from tests.support.feeds import T0, series

YEAR = 365 * 86400


def hours(first, end):
    return series(np.full(4 * (end - first), 0.25), start=T0 + first * HOUR)


@pytest.mark.parametrize("wild", [0, T0 - 20 * YEAR, T0 + 240 * HOUR, T0 + 12 * HOUR + YEAR, 4_070_908_800, 2**40])
@pytest.mark.parametrize("position", [0, 1, 30])
def test_one_wild_stamp_costs_no_history(wild, position):
    feed = Feed()
    rows = series(np.arange(240) % 7 / 10)
    origins = feed.send(rows[:position], series([0.3], start=wild), rows[position:])
    assert origins == list(range(60))
    np.testing.assert_allclose(feed.history(range(60)), rows["value"].reshape(60, 4).sum(1), rtol=1e-6)


@pytest.mark.parametrize("wrong", [200, 9000, 600_000])
def test_a_meter_comes_back_from_hours_on_a_wrong_clock(wrong):
    feed = Feed()
    origins = feed.send(hours(0, 100), hours(wrong, wrong + 2), hours(102, 300))
    assert sorted(origins) == sorted({*range(100), wrong, wrong + 1, *range(102, 300)})
    np.testing.assert_equal(feed.history(range(102, 300)), 1)
    np.testing.assert_equal(feed.history(range(100)), 1 if wrong == 200 else np.nan)


@pytest.mark.parametrize("seed", range(30))
def test_no_hour_is_forecast_from_twice_however_the_clock_jumps(seed):
    rng = np.random.default_rng(seed)
    steps = rng.choice([1, 0, -1, 5, 60, -60, 900, -900], 2000, p=[0.88, 0.02, 0.02, 0.02, 0.02, 0.02, 0.01, 0.01])
    origins = Feed().send(reading_rows(2000, start=T0 + 1800 * steps.cumsum(), value=1, interval_s=1800))
    assert len(origins) == len(set(origins)) > 2


@pytest.mark.parametrize("live", [1, 4, 28])
@pytest.mark.parametrize("order", ["oldest first", "newest first", "between live hours"])
def test_a_backlog_after_live_readings_loses_nothing_and_publishes_no_old_hour(live, order):
    kwh = np.random.default_rng(0).uniform(0.1, 0.3, (260, 4))
    feed = Feed()
    missed = np.arange(100, 172)
    later = np.arange(172 + live, 260)
    rest = {
        "oldest first": np.r_[missed, later],
        "newest first": np.r_[missed[::-1], later],
        "between live hours": np.r_[np.c_[missed.reshape(12, 6), later[:12]].ravel(), later[12:]],
    }[order]
    rows = series(kwh.ravel()).reshape(260, 4)[np.r_[:100, 172 : 172 + live, rest]]
    assert feed.send(rows.ravel()) == [*range(100), *range(172, 260)]
    np.testing.assert_allclose(feed.history(range(260)), kwh.sum(1), rtol=1e-5)


@pytest.mark.parametrize("stray", [100, 105, 128, 130, 140])
def test_a_few_readings_from_an_outage_leave_the_live_hours_alone(stray):
    feed = Feed()
    origins = feed.send(hours(0, 100), hours(172, 200), hours(stray, stray + 1), hours(200, 210))
    assert origins == [*range(100), *range(172, 210)]
    np.testing.assert_equal(feed.history([stray, *range(172, 210)]), 1)


@pytest.mark.parametrize(("lasted", "silent", "proof"), [(1, 0, 0), (5, 2, 0), (28, 0, 3)])
def test_a_longer_time_on_a_wrong_clock_takes_longer_to_give_up(lasted, silent, proof):
    feed = Feed()
    back = 100 + lasted + silent
    origins = feed.send(hours(0, 100), hours(250, 250 + lasted), hours(back, 300))
    assert sorted(origins) == [*range(100), *range(back + proof, 300)]
    np.testing.assert_equal(feed.history(range(back, 300)), 1)


def test_a_new_meters_recent_history_does_not_replace_its_live_hours():
    feed = Feed()
    assert feed.send(hours(200, 205), hours(0, 200), hours(205, 206)) == list(range(200, 206))
    np.testing.assert_equal(feed.history(range(206)), 1)


def test_a_late_reading_leaves_backfilled_hours_alone():
    kwh = np.random.default_rng(0).uniform(0.5, 1.5, 200)
    feed = Feed()
    feed.send(series(kwh, HOUR)[np.r_[:146, 155:200, 146:155]])
    np.testing.assert_allclose(feed.history(range(200)), kwh, rtol=1e-6)


def test_a_late_reading_after_going_back_leaves_earlier_hours_alone():
    feed = Feed()
    feed.send(hours(0, 100), hours(200, 201), hours(101, 104), series([0.5], start=T0 + 101 * HOUR))
    np.testing.assert_equal(feed.history([98, 99, 101]), [1, 1, 1.25])


def test_history_replayed_just_after_going_live_is_used_and_nothing_is_published_twice():
    assert sorted(Feed().send(hours(1000, 1005), hours(0, 1010))) == list(range(1010))


def test_one_old_reading_of_a_new_meter_is_rejected():
    feed = Feed()
    assert feed.send(hours(400, 402), hours(0, 1)[:1], hours(402, 403)) == [400, 401, 402]
    assert (feed.receipt.outcomes[8], feed.receipt.discarded) == (Outcome.TOO_LATE, 0)


def test_history_replayed_to_a_settled_meter_leaves_it_alone():
    feed = Feed()
    assert feed.send(hours(1000, 1100), hours(0, 50), hours(1100, 1102)) == list(range(1000, 1102))
    assert (feed.receipt.outcomes == Outcome.TOO_LATE).sum() == 200


def test_a_reading_after_an_outage_does_not_confirm_a_wild_stamp_further_on():
    feed = Feed()
    assert feed.send(hours(0, 100), hours(400, 401)[:1], hours(113, 120)) == [*range(100), *range(113, 120)]
    assert feed.receipt.discarded == 1


def test_a_repeat_does_not_cost_a_held_reading():
    feed = Feed()
    feed.send(hours(0, 10), hours(30, 31)[:1], hours(9, 10), hours(30, 31)[1:])
    assert (feed.history([30]), feed.estimated([30])) == (1, [])


def test_a_repeated_wild_stamp_does_not_confirm_itself():
    feed = Feed()
    wild = series([1], HOUR, T0 + YEAR)
    assert feed.send(series([1, 1], HOUR), wild, wild, series([1], HOUR, T0 + 2 * HOUR)) == [0, 1, 2]
