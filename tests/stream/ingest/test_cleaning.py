import numpy as np
import pytest

from metercast.stream.readings import POWER
from tests.support.engines import Feed, last_window
from tests.support.feeds import H0, T0, series


def household(count, seed=0):
    return np.random.default_rng(seed).lognormal(-2, 1, count)


@pytest.mark.parametrize("bad", [np.nan, 65535, -9999, 900, -900])
def test_a_null_or_a_fault_becomes_the_mean_of_the_last_ten(bad):
    feed = Feed()
    kwh = household(200)
    wanted = kwh[[196, 198, 199]].sum() + kwh[187:197].mean()
    kwh[197] = bad
    feed.send(series(kwh))
    assert feed.history([49]) == pytest.approx(wanted, rel=1e-5)
    assert feed.estimated(range(50)) == [49]
    assert (feed.receipt.gaps, feed.receipt.outliers) == ((1, 0) if np.isnan(bad) else (0, 1))


def test_replacements_do_not_enter_later_averages():
    feed = Feed()
    kwh = household(200)
    kwh[[192, 194, 197]] = [5000, np.nan, np.nan]
    feed.send(series(kwh))
    average = kwh[[185, 186, 187, 188, 189, 190, 191, 193, 195, 196]].mean()
    assert feed.history([49]) == pytest.approx(kwh[[196, 198, 199]].sum() + average, rel=1e-5)


def test_a_gap_is_filled_for_three_hours_and_then_masked():
    feed = Feed()
    kwh = household(30)
    feed.send(series(kwh, 3600)[[*range(20), 26, 27]])
    np.testing.assert_allclose(feed.history(range(20, 26)), [kwh[10:20].mean()] * 3 + [np.nan] * 3, rtol=1e-6)


def test_a_first_hour_that_begins_late_is_scaled_up_and_flagged():
    feed = Feed()
    feed.send(series([0.2, 0.4, 0.9], start=T0 + 1800))
    assert feed.history([0]) == pytest.approx(1.2)
    assert feed.estimated([0]) == [0]


def test_zeros_export_and_spikes_are_real():
    feed = Feed()
    kwh = household(2000)
    kwh[100:140] = 0
    kwh[300:320] = -1.5
    kwh[1000:1004] = 5.5
    feed.send(series(kwh))
    np.testing.assert_allclose(feed.windows.last_actual, kwh.reshape(-1, 4).sum(1), rtol=1e-5)


@pytest.mark.parametrize(("level", "kept"), [(60_000, True), (8_000, False)])
def test_a_sentinel_is_real_only_where_the_meter_runs_near_it(level, kept):
    feed = Feed()
    feed.send(series([level] * 30 + [65535], 3600))
    assert feed.history([30]) == (65535 if kept else level)


@pytest.mark.parametrize("kwh", [-9.999, 65.535, -9.999 / 4, 65535 / 4], ids=["Wh", "Wh", "W", "kW"])
def test_a_sentinel_is_recognised_in_any_unit(kwh):
    feed = Feed()
    level = abs(kwh) / 5
    feed.send(series([level] * 199 + [kwh]))
    assert feed.history([49]) == pytest.approx(4 * level)


@pytest.mark.parametrize("limit", [32767, -32768, 65535, 2**23 - 1, 2**24 - 1, 2**31 - 1, -(2**31), 2**32 - 1])
@pytest.mark.parametrize("unit", [1, 1e-3, 0.25, 0.25e-3], ids=["kWh", "Wh", "kW", "W"])
def test_an_integers_limit_is_neither_a_first_reading_nor_a_new_level(limit, unit):
    feed = Feed(cleaning={"sentinels": []})
    feed.send(series([limit * unit] + [0.25] * 7 + [limit * unit] * 12))
    np.testing.assert_equal(feed.history(range(5)), 1)


def test_power_that_is_capped_at_an_error_code_is_real():
    kw = [0, -5, -8.5, -9.999, -9.999, -8.5, -5, 0]
    rows = series(kw, 3600, kind=POWER)
    rows["interval_s"] = 0
    feed = Feed()
    feed.send(rows)
    np.testing.assert_allclose(feed.history(range(7)), kw[:7], rtol=1e-6)


@pytest.mark.parametrize("code", [6553.5, 999999, -99999])
def test_a_huge_value_that_never_varies_is_no_new_level(code):
    feed = Feed()
    feed.send(series([0.25] * 120 + [code] * 24))
    np.testing.assert_equal(feed.history(range(30, 36)), [1] * 3 + [np.nan] * 3)


@pytest.mark.parametrize(
    ("before", "day"),
    [([], -2000), ([], 300), ([-150] * 48, -2000), ([0] * 48, -2000), ([10] * 48, 300)],
    ids=["a new solar farm", "a new works", "after dull days", "after snow", "after a shutdown"],
)
def test_a_first_day_of_sun_or_work_is_seen_through_the_night(before, day):
    kwh = [*before, *[0] * 6, *day * np.linspace(0.9, 1, 12), *[0] * 12]
    assert last_window(kwh).load[0, -13] == day


@pytest.mark.parametrize("kw", [11, 22])
def test_a_charge_after_an_idle_fortnight_is_real(kw):
    feed = Feed()
    feed.send(series([0] * 340 + [kw, 7.5, 0, 0, 0, 0], 3600))
    assert feed.windows.last_actual[-6:].tolist() == [kw, 7.5, 0, 0, 0, 0]
    assert feed.windows.load[-1, -6] == kw


def test_a_rating_vouches_for_a_load_and_rules_out_a_far_larger_one():
    feed = Feed({"rating_kw": 400})
    feed.send(series([1300] + [0] * 30 + [390, 0, 1300, 1400, 1500], 3600))
    np.testing.assert_equal(feed.history([0, 31]), [np.nan, 390])
    assert feed.estimated(range(36)) == [33, 34, 35]


@pytest.mark.parametrize("hours", [1, 2])
def test_a_first_reading_is_judged_once_there_is_history(hours):
    feed = Feed()
    feed.send(series([23456] * hours + [1] * 60 + [900], 3600))
    assert np.nanmax(feed.windows.load[hours + 2 :]) == 1
    np.testing.assert_equal(feed.history([0, hours - 1, hours + 60]), [np.nan, np.nan, 1])


def test_a_day_in_the_wrong_unit_reaches_neither_later_windows_nor_the_profile():
    kwh = household(600)
    kwh[100:124] = 1000 * (kwh[100:124] + 0.1)
    feed = Feed()
    feed.send(series(kwh, 3600))
    assert np.nanmax(feed.windows.load[feed.windows.origin - H0 > 127]) < 30


@pytest.mark.parametrize(("days", "hidden_hours"), [([5], 24), ([5, 12], 0)])
def test_a_day_of_zeros_is_hidden_once_it_is_over_unless_it_is_a_habit(days, hidden_hours):
    kwh = 1 + household(336).reshape(14, 24)
    kwh[days] = 0
    feed = Feed()
    feed.send(series(kwh.ravel(), 3600))
    assert not np.isnan(feed.windows.load[6 * 24 - 1, -24:]).any()
    assert np.isnan(feed.windows.load[-1, -336:]).sum() == hidden_hours


def test_a_large_load_that_comes_every_week_is_seen():
    feed = Feed()
    feed.send(series(np.tile([0.5] * 30 + [300, 310, 290, 300] + [0.5] * 134, 4), 3600))
    assert np.nanmax(feed.windows.load[-1].reshape(3, -1), axis=1).tolist() == [310] * 3


def test_a_meter_stuck_on_a_sentinel_is_no_new_level():
    feed = Feed()
    feed.send(series([1] * 30 + [65535] * 10, 3600))
    np.testing.assert_equal(feed.history(range(30, 40)), [1] * 3 + [np.nan] * 7)


@pytest.mark.parametrize("interval_s", [300, 900, 1800, 3600])
def test_a_lasting_step_is_accepted_within_three_hours_and_put_back(interval_s):
    feed = Feed()
    per_hour = 3600 // interval_s
    rows = series(np.repeat([0.2] * 48 + [50, 55, 45], per_hour) / per_hour, interval_s)
    feed.send(rows[: 49 * per_hour])
    assert feed.history([48]) == pytest.approx(0.2)
    feed.send(rows[49 * per_hour :])
    np.testing.assert_allclose(feed.history(range(48, 51)), [50, 55, 45], rtol=1e-6)
    assert feed.estimated(range(51)) == []


@pytest.mark.parametrize("seed", range(40))
def test_order_of_arrival_does_not_change_the_history(seed):
    rng = np.random.default_rng(seed)
    interval_s = int(rng.choice([300, 900, 1800, 3600]))
    per_hour = 3600 // interval_s
    kwh = household(120 * per_hour, seed)
    kwh[rng.random(len(kwh)) < 0.03] = rng.choice([np.nan, 65535, 4000])
    step = int(rng.integers(75, 115)) * per_hour
    kwh[step : step + rng.integers(1, 5 * per_hour)] = 300
    rows = series(kwh, interval_s)[(rng.random(len(kwh)) > 0.1) | (np.arange(len(kwh)) >= len(kwh) - per_hour)]
    # A quarter come up to 40 hours late, and some of all come twice.
    again = np.concatenate([rows, rows[rng.random(len(rows)) < 0.1]])
    late = (rng.random(len(again)) < 0.25) & (again["start"] > T0 + 40 * 3600)
    in_order = Feed()
    shuffled = Feed()
    in_order.send(rows)
    shuffled.send(again[np.argsort(again["start"] + late * rng.integers(0, 40 * 3600, len(again)), kind="stable")])
    for feed in (in_order, shuffled):  # The last reading may have come early, and then waits for a later one.
        feed.send(series([0.1] * 2 * per_hour, interval_s, T0 + 120 * 3600))
    np.testing.assert_array_equal(shuffled.history(range(120)), in_order.history(range(120)))
    assert shuffled.estimated(range(120)) == in_order.estimated(range(120))
