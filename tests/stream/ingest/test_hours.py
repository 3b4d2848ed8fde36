"""Readings into hours, and when a forecast is triggered."""

from datetime import UTC, datetime

import numpy as np
import pytest

from metercast.stream.calendar import Calendar
from metercast.stream.readings import Outcome, reading_rows
from tests.support.engines import Feed
from tests.support.feeds import H0, T0, series

HOUR = 3600
YEAR = 365 * 86400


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


@pytest.mark.parametrize("wild", [0, T0 - 20 * YEAR, T0 + 240 * HOUR, T0 + 12 * HOUR + YEAR, 4_070_908_800, 2**40])
@pytest.mark.parametrize("position", [0, 1, 30])
def test_one_wild_stamp_costs_no_history(wild, position):
    feed = Feed()
    rows = series(np.arange(240) % 7 / 10)
    origins = feed.send(rows[:position], series([0.3], start=wild), rows[position:])
    assert origins == list(range(60))
    np.testing.assert_allclose(feed.history(range(60)), rows["value"].reshape(60, 4).sum(1), rtol=1e-6)


def hours(first, end):
    return series(np.full(4 * (end - first), 0.25), start=T0 + first * HOUR)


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
