"""Wild stamps, wrong clocks, outages and backlogs."""

import numpy as np
import pytest

from metercast.stream.calendar import HOUR
from metercast.stream.readings import ON_TIME, RECENT, SILENT, SORTED, Outcome, reading_rows
from tests.support.engines import Feed
from tests.support.feeds import H0, T0, series

YEAR = 365 * 86400


def hours(first, end):
    return series(np.full(4 * (end - first), 0.25), start=T0 + first * HOUR)


def witnessed(rows, witness):
    rows["witness"] = witness
    return rows


@pytest.mark.parametrize("wild", [0, T0 - 20 * YEAR, T0 + 240 * HOUR, T0 + 12 * HOUR + YEAR, 4_070_908_800, 2**40])
@pytest.mark.parametrize("position", [0, 1, 30])
def test_one_wild_stamp_costs_no_history(wild, position):
    feed = Feed()
    rows = series(np.arange(240) % 7 / 10)
    origins = feed.send(rows[:position], series([0.3], start=wild), rows[position:])
    assert origins == list(range(60))
    np.testing.assert_allclose(feed.history(range(60)), rows["value"].reshape(60, 4).sum(1), rtol=1e-6)


@pytest.mark.parametrize("ahead_hours", [2, 3, 11, 12, 47, 200, 9000])
@pytest.mark.parametrize("interval_s", [900, 3600])
def test_a_stray_stamp_changes_no_window_and_is_reported(ahead_hours, interval_s):
    rows = series(np.random.default_rng(0).uniform(0, 1, 80 * HOUR // interval_s), interval_s)
    cut = 30 * HOUR // interval_s
    stray = series([5], interval_s, T0 + (30 + ahead_hours) * HOUR)
    clean = Feed()
    feed = Feed()
    assert feed.send(rows[:cut], stray, rows[cut:]) == clean.send(rows)
    np.testing.assert_array_equal(feed.windows.load, clean.windows.load)
    (report,) = feed.receipt.discards
    assert (report["reading"]["start"], report["outcome"]) == (stray["start"][0], Outcome.STRAY_STAMP)


def test_two_strays_a_year_ahead_and_three_days_apart_confirm_nothing():
    feed = Feed()
    strays = series([1, 1], HOUR, T0 + YEAR)
    strays["start"][1] += 72 * HOUR
    assert feed.send(hours(0, 100), strays, hours(100, 110)) == list(range(110))
    assert sorted(feed.receipt.discards["reading"]["start"]) == list(strays["start"])


def test_a_reading_that_only_came_early_is_used():
    feed = Feed()
    assert feed.send(series(np.arange(9), HOUR)[[0, 1, 2, 6, 3, 4, 5, 7, 8]]) == list(range(9))
    assert (feed.history(range(9)).tolist(), feed.receipt.discards.size) == (list(range(9)), 0)


@pytest.mark.parametrize("ahead", [5, 30, 100, 167, 170, 336, 9000, 600_000])
@pytest.mark.parametrize("lasted", [1, 3, 30])
def test_a_meter_comes_back_from_a_wrong_clock_with_its_history(ahead, lasted):
    feed = Feed()
    back = 100 + lasted
    origins = feed.send(hours(0, 100), hours(100 + ahead, back + ahead), hours(back, 200))
    assert set(origins) >= set(range(back, 200))
    np.testing.assert_equal(feed.history(range(back, 200)), 1)
    np.testing.assert_equal(feed.history(range(100)), 1)


@pytest.mark.parametrize("ahead", [30, 100, 9000])
def test_hours_that_had_a_wrong_clock_are_forecast_from_again_when_they_come(ahead):
    feed = Feed()
    wrong = series(np.full(20, 0.5), start=T0 + (100 + ahead) * HOUR)
    feed.send(hours(0, 100), wrong, hours(105, 110 + ahead))
    latest = dict(zip(feed.windows.origin - H0, feed.windows.last_actual, strict=True))
    assert [latest[hour] for hour in range(105, 110 + ahead)] == [1] * (ahead + 5)


@pytest.mark.parametrize("lasted", [50, 300])
def test_a_wrong_year_may_last_and_have_outages_of_its_own(lasted):
    feed = Feed()
    wrong = [hours(9000, 9010), hours(9030, 9000 + lasted)]
    back = 100 + lasted
    assert feed.send(hours(0, 100), *wrong, hours(back, back + 5))[-5:] == list(range(back, back + 5))
    np.testing.assert_equal(feed.history(range(80, 100)), 1)


@pytest.mark.parametrize("ahead", [20, 100])
def test_a_gap_while_the_clock_is_wrong_does_not_hide_the_way_back(ahead):
    wrong = hours(100 + ahead, 110 + ahead).reshape(10, 4)[[0, 1, 2, 5, 6, 7, 8, 9]].ravel()
    assert set(Feed().send(hours(0, 100), wrong, hours(110, 100 + ahead))) >= set(range(110, 100 + ahead))


def test_the_backlog_of_a_months_outage_costs_no_live_hour():
    feed = Feed()
    feed.send(hours(0, 100), hours(800, 900), hours(100, 110), hours(900, 902))
    np.testing.assert_equal(feed.history(range(800, 902)), 1)


def test_a_meter_that_reports_only_now_and_then_stops_waiting():
    feed = Feed()
    sparse = [series([1], HOUR, T0 + hour * HOUR) for hour in (6, 12, 18, 24)]
    feed.send(series([1], HOUR))
    assert [feed.send(reading) for reading in sparse] == [[], [6, 12], [18], [24]]


@pytest.mark.parametrize(("witness", "origins"), [(ON_TIME, [15]), (SORTED, [15]), (SILENT, [])])
def test_a_gap_is_believed_at_once_if_something_vouches_for_it(witness, origins):
    feed = Feed(witness=witness)
    feed.send(series(np.ones(10), HOUR))
    assert feed.send(series([1], HOUR, T0 + 15 * HOUR)) == origins


def test_a_producer_whose_clock_falls_behind_during_a_gap_loses_nothing():
    feed = Feed()
    assert set(feed.send(witnessed(hours(0, 10), ON_TIME), hours(13, 40))) >= {*range(10), *range(13, 40)}


@pytest.mark.parametrize("ahead", [11, 40, 9000])
def test_a_producer_that_shares_the_meters_wrong_clock_costs_no_forecast(ahead):
    origins = Feed(witness=ON_TIME).send(hours(0, 100), hours(100 + ahead, 101 + ahead)[:1], hours(100, 160))
    assert set(origins) >= set(range(160))


def test_old_messages_that_come_again_with_their_timestamps_change_nothing():
    feed = Feed(witness=ON_TIME)
    assert feed.send(hours(0, 400), hours(300, 301), hours(200, 201), hours(400, 402)) == list(range(402))
    np.testing.assert_equal(feed.history(range(70, 402)), 1)


@pytest.mark.parametrize(("witness", "missed"), [(SILENT, 288), (RECENT, 288), (RECENT, 704)])
@pytest.mark.parametrize("direction", [1, -1], ids=["oldest first", "newest first"])
def test_a_long_backlog_that_trickles_in_between_live_readings_costs_none(witness, missed, direction):
    feed = Feed()
    back = 100 + missed
    backlog = hours(100, back)[::direction].reshape(-1, 16)
    live = witnessed(hours(back, back + 1 + len(backlog) // 4), witness)
    origins = feed.send(hours(0, 100), live[:4], np.c_[live[4:], backlog].ravel())
    live_hours = range(back, back + len(live) // 4)
    assert set(origins) >= set(live_hours)
    assert feed.estimated(live_hours) == []
    np.testing.assert_equal(feed.history(range(back - 100, live_hours.stop)), 1)


@pytest.mark.parametrize("witness", [SILENT, RECENT])
def test_a_new_meters_history_may_come_newest_first(witness):
    feed = Feed()
    feed.send(witnessed(hours(600, 624), witness), hours(0, 600)[::-1], witnessed(hours(624, 626), witness))
    np.testing.assert_equal(feed.history(range(300, 626)), 1)


def test_a_live_reading_outwaits_the_backlog_that_follows_it():
    feed = Feed()
    rows = series(np.arange(50) % 5, HOUR)
    assert feed.send(rows[np.r_[:20, 40, 20:40, 41:50]]) == list(range(50))
    assert feed.receipt.discards.size == 0


def test_a_meter_in_the_future_comes_back_with_readings_that_are_on_time():
    feed = Feed()
    feed.send(hours(9000, 9500))
    assert feed.send(witnessed(hours(0, 3), ON_TIME)) == [0, 1, 2]


@pytest.mark.parametrize("seed", range(10))
def test_a_meter_is_served_again_however_its_clock_has_jumped(seed):
    rng = np.random.default_rng(seed)
    steps = rng.choice([1, 0, -1, 5, 60, -60, 900, -900], 2000, p=[0.88, 0.02, 0.02, 0.02, 0.02, 0.02, 0.01, 0.01])
    feed = Feed()
    feed.send(reading_rows(2000, start=T0 + 1800 * steps.cumsum(), value=1, interval_s=1800))
    assert feed.send(witnessed(hours(1000, 1060), ON_TIME))[-10:] == list(range(1050, 1060))


@pytest.mark.parametrize("witness", [ON_TIME, SILENT])
@pytest.mark.parametrize("live", [1, 4, 28])
@pytest.mark.parametrize("order", ["oldest first", "newest first", "between live hours"])
def test_a_backlog_after_live_readings_loses_nothing_and_publishes_no_hour_twice(witness, live, order):
    kwh = np.random.default_rng(0).uniform(0.1, 0.3, (260, 4))
    feed = Feed()
    missed = np.arange(100, 172)
    later = np.arange(172 + live, 260)
    rest = {
        "oldest first": np.r_[missed, later],
        "newest first": np.r_[missed[::-1], later],
        "between live hours": np.r_[np.c_[missed.reshape(12, 6), later[:12]].ravel(), later[12:]],
    }[order]
    rows = series(kwh.ravel(), witness=witness).reshape(260, 4)
    rows["witness"][missed] = SILENT
    origins = feed.send(rows[np.r_[:100, 172 : 172 + live, rest]].ravel())
    is_followed = witness == SILENT and order != "newest first"
    from_backlog = missed if is_followed else [] if witness == ON_TIME else [171]
    assert sorted(origins) == [*range(100), *from_backlog, *range(172, 260)]
    np.testing.assert_allclose(feed.history(range(260)), kwh.sum(1), rtol=1e-5)


@pytest.mark.parametrize("stray", [100, 105, 128, 130, 140])
def test_a_few_readings_from_an_outage_leave_the_live_hours_alone(stray):
    feed = Feed()
    origins = feed.send(hours(0, 100), hours(172, 200), hours(stray, stray + 1), hours(200, 210))
    assert origins == [*range(100), *range(172, 200), stray, *range(200, 210)]
    np.testing.assert_equal(feed.history([stray, *range(172, 210)]), 1)


def test_a_new_meters_recent_history_does_not_replace_its_live_hours():
    feed = Feed()
    assert set(feed.send(hours(200, 205), hours(0, 200), hours(205, 206))) == set(range(206))
    np.testing.assert_equal(feed.history(range(206)), 1)


def test_a_late_reading_leaves_backfilled_hours_alone():
    kwh = np.random.default_rng(0).uniform(0.5, 1.5, 200)
    feed = Feed()
    feed.send(series(kwh, HOUR)[np.r_[:146, 155:200, 146:155]])
    np.testing.assert_allclose(feed.history(range(200)), kwh, rtol=1e-6)


def test_a_late_reading_after_going_back_leaves_earlier_hours_alone():
    feed = Feed()
    feed.send(hours(0, 100), hours(900, 901), hours(101, 104), series([0.5], start=T0 + 101 * HOUR))
    np.testing.assert_equal(feed.history([98, 99, 101]), [1, 1, 1.25])


def test_history_replayed_just_after_going_live_is_used():
    assert Feed().send(hours(1000, 1005), hours(0, 1010)) == [*range(1000, 1005), *range(1010)]


def test_one_old_reading_of_a_new_meter_is_rejected():
    feed = Feed()
    assert feed.send(hours(400, 402), hours(0, 1)[:1], hours(402, 403)) == [400, 401, 402]
    assert feed.receipt.discards["outcome"].tolist() == [Outcome.TOO_LATE]


def test_history_replayed_to_a_settled_meter_leaves_it_alone():
    feed = Feed()
    assert feed.send(hours(1000, 1100), hours(0, 50), hours(1100, 1102)) == list(range(1000, 1102))
    assert (feed.receipt.outcomes == Outcome.TOO_LATE).sum() == 200


def test_a_reading_after_an_outage_does_not_confirm_a_wild_stamp_further_on():
    feed = Feed()
    assert feed.send(hours(0, 100), hours(400, 401)[:1], hours(113, 120)) == [*range(100), *range(113, 120)]
    assert feed.receipt.discards.size == 1


def test_a_repeat_does_not_cost_a_held_reading():
    feed = Feed()
    feed.send(hours(0, 10), hours(30, 31)[:1], hours(9, 10), hours(30, 31)[1:])
    assert (feed.history([30]), feed.estimated([30])) == (1, [])


def test_a_repeated_wild_stamp_does_not_confirm_itself():
    feed = Feed()
    wild = series([1], HOUR, T0 + YEAR)
    assert feed.send(series([1, 1], HOUR), wild, wild, series([1], HOUR, T0 + 2 * HOUR)) == [0, 1, 2]


def test_corrections_trigger_nothing_after_a_backlog():
    feed = Feed()
    feed.send(hours(0, 10), hours(20, 30), hours(10, 20), hours(30, 31))
    assert feed.send(series(np.full(100, 0.5), start=T0 + 5 * HOUR)) == []
