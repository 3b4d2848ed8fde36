"""Registers, power samples and separate channels in the engine."""

import numpy as np
import pytest

from metercast.stream.readings import ENERGY, EXPORT, IMPORT, ON_TIME, POWER, REGISTER, SILENT, Outcome, reading_rows
from tests.support.engines import Feed
from tests.support.feeds import T0, series

HOURS = range(72)
nan = np.nan


def home(seed=0, hours=HOURS.stop):
    """Quarter-hours in whole watt-hours."""
    rng = np.random.default_rng(seed)
    return (rng.gamma(1.2, 0.1, 4 * hours) + (rng.random(4 * hours) < 0.05) * 2).round(3)


def totals(kwh, first=5000.0):
    return first + np.concatenate([[0], np.cumsum(kwh)])


def registers(values, **columns):
    return _unstated(series(values, kind=REGISTER, **columns))


def _unstated(rows):
    rows["interval_s"] = 0
    return rows


def samples(kwh, rng, **columns):
    """At each quarter's start, and at random moments between."""
    seconds = np.union1d(np.arange(len(kwh) + 1) * 900, rng.integers(len(kwh) * 900, size=3 * len(kwh)))
    return reading_rows(
        len(seconds), start=T0 + seconds, value=4 * np.append(kwh, 0)[seconds // 900], kind=POWER, **columns
    )


def hourly(kwh):
    return np.reshape(kwh, (-1, 4)).sum(1)


def both(imports, exports):
    return np.stack([imports, exports], 1).ravel()


def ways(kwh, rng):
    glitchy = totals(kwh, 99_980) % 100_000
    glitchy[[50, 130, 131]] = 0  # inside their hours
    solar = rng.uniform(0, 0.5, len(kwh)).round(3)

    return {
        "energy": series(kwh),
        "register": registers(glitchy),
        "power": samples(kwh, rng),
        "energy channels": both(series(kwh + solar, channel=IMPORT), series(solar, channel=EXPORT)),
        "register channels": both(
            registers(totals(kwh + solar), channel=IMPORT), registers(totals(solar, 7), channel=EXPORT)
        ),
        "mixed channels": both(series(kwh + solar, channel=IMPORT), registers(totals(solar, 7), channel=EXPORT)[1:]),
    }


WAYS = ["energy", "register", "power", "energy channels", "register channels"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", range(3))
def test_one_load_gives_the_same_hours_and_triggers_however_it_is_told(way, seed):
    kwh = home(seed)
    feed = Feed()
    assert feed.send(ways(kwh, np.random.default_rng(seed))[way]) == list(HOURS)
    np.testing.assert_allclose(feed.windows.last_actual, hourly(kwh), atol=1e-5)
    np.testing.assert_allclose(feed.history(HOURS), hourly(kwh), atol=1e-5)


@pytest.mark.parametrize("way", [*WAYS, "mixed channels"])
@pytest.mark.parametrize("seed", range(8))
def test_shuffling_repeating_and_batching_leave_the_same_history(way, seed):
    rng = np.random.default_rng(seed)
    rows = ways(home(seed), rng)[way]
    rows = rows[(rng.random(len(rows)) > 0.03) | (rows["start"] > T0 + 70 * 3600) | (rows["start"] < T0 + 3600)]
    ordered = Feed()
    mixed = Feed()
    last = rows[rows["start"] == rows["start"].max()]  # It may come early, and then waits for its turn.
    ordered.send(rows)
    again = rows.repeat(1 + (rng.random(len(rows)) < 0.2))
    again = again[np.argsort(again["start"] + rng.uniform(0, 8 * 3600, len(again)))]
    for part in np.array_split(again, 7):
        mixed.send(part)
    mixed.send(last)
    np.testing.assert_allclose(mixed.history(HOURS), ordered.history(HOURS), atol=1e-5)
    assert mixed.estimated(HOURS) == ordered.estimated(HOURS)


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ([998, 999, 0.5, 1.5, 2.5], [1, 1.5, 1, 1]),
        ([99_998, 99_999, 0, 1, 2], [1, 1, 1, 1]),
        ([65_534.5, 65_535.5, 0.5, 1.5, 2.5], [1, 1, 1, 1]),
        ([500, 501, 0, 503, 504], [1, None, None, 1]),
        ([500, 501, 0, 0, 0, 505, 506], [1, None, None, None, None, 1]),
        ([500, 501, 87_654, 503, 504], [1, None, None, 1]),
        ([500, 501, 65_535, 503, 504], [1, None, None, 1]),
        ([5000, 5001, 12, 13, 5004, 5005], [1, None, None, None, 1]),
        ([500, 501, 500.98, 502, 503], [1, 0, 1, 1]),
        ([5000, 5001, 3, 5, 7], [1, None, 2, 2]),
        ([5000, 5001, 0, 0, 2, 4], [1, None, None, 2, 2]),
        ([3, 4, 80_000, 80_002, 80_004], [1, None, 2, 2]),
        ([0, 5001, 5003, 5005], [nan, 2, 2]),
        ([500, 501, 499, 497, 498], [1, -2, -2, 1]),
        ([500, 501, 499, 503, 504], [1, None, None, 1]),
        ([500, 498, 496, 497, 495, 498, 499], [-2, -2, 1, -2, 3, 1]),
        ([500, 498, 496, 497, 437, 499, 500], [-2, -2, 1, None, None, 1]),
        ([1e9, 1e9 + 0.001, 1e9 + 0.003], [0.001, 0.002]),
        ([0, 4000, 8100, 12_000], [4000, 4100, 3900]),
    ],
    ids=str,
)
def test_a_registers_faults(values, wanted):
    """None is an estimate of 1 kWh."""
    feed = Feed()
    hours = range(len(wanted))
    feed.send(registers(values, interval_s=3600))
    np.testing.assert_allclose(feed.history(hours), [1 if kwh is None else kwh for kwh in wanted], atol=1e-6)
    assert feed.estimated(hours) == [hour for hour in hours if wanted[hour] is None]


@pytest.mark.parametrize("gap", [3, 20, 100])
def test_the_energy_of_a_gap_is_spread_over_it_and_not_forecast_from(gap):
    feed = Feed()
    rows = registers(totals(np.full(4 * (gap + 12), 0.25)))
    origins = feed.send(rows[:41], rows[40 + 4 * gap :])
    assert origins == [*range(10), *range(9 + gap, 12 + gap)]
    np.testing.assert_allclose(feed.history(range(gap + 12)), 1)
    assert feed.estimated(range(gap + 12)) == list(range(10, 10 + gap))


def test_totals_at_odd_moments_are_interpolated_to_the_hour_and_take_little_memory():
    seconds = np.random.default_rng(0).integers(5, 15, 30_000).cumsum()
    feed = Feed()
    feed.send(reading_rows(len(seconds), start=T0 + seconds, value=700 + seconds / 1800, kind=REGISTER))
    np.testing.assert_allclose(feed.history(range(1, 70)), 2, rtol=1e-6)
    assert feed.store.meter(0).pages.raw.count * 80 <= 10_240


def test_a_power_is_held_until_the_next_sample_but_not_through_an_outage():
    feed = Feed()
    seconds = np.array([0, 600, 3000, 3600, 7100, 7200, 30_000, 32_400])
    feed.send(reading_rows(8, start=T0 + seconds, value=[6, 3, 12, 1, 37, 50, 2, 2], kind=POWER))
    np.testing.assert_allclose(feed.history([0, 1, 6]), [1 + 2 + 2, 2, nan], rtol=1e-6)


def test_channels_delivered_one_after_the_other_trigger_only_once_both_are_in():
    feed = Feed()
    is_last = np.arange(96) == 95
    imports, exports = (series(np.full(192, kwh), channel=channel) for kwh, channel in ((1, IMPORT), (0.75, EXPORT)))
    for day in (slice(96), slice(96, 192)):
        imports["ends_message"][day] = exports["ends_message"][day] = is_last
        triggered = feed.send(imports[day]), feed.send(exports[day])
    assert triggered == ([], [47])
    np.testing.assert_allclose(feed.history(range(48)), 1)


@pytest.mark.parametrize("interval_s", [900, 1800, 3600])
@pytest.mark.parametrize("is_one_message", [True, False])
def test_a_day_of_one_channel_and_then_the_other_loses_nothing(interval_s, is_one_message):
    feed = Feed()
    per_day = 86400 // interval_s
    kwh = np.random.default_rng(0).uniform(0, 1, (2, 4 * per_day))
    days = np.stack([series(kwh[0], interval_s, channel=IMPORT), series(kwh[1], interval_s, channel=EXPORT)])
    days = days.reshape(2, 4, per_day).swapaxes(0, 1)
    days["ends_message"][:, :, :-1] = not is_one_message
    origins = feed.send(days.ravel())
    net = (kwh[0] - kwh[1]).reshape(96, -1).sum(1)
    assert origins[-4:] == ([23, 47, 71, 95] if is_one_message else [92, 93, 94, 95])
    np.testing.assert_allclose(feed.history(range(96)), net, atol=1e-5)
    is_actual = ~np.isnan(feed.windows.last_actual)
    np.testing.assert_allclose(feed.windows.last_actual[is_actual], net[origins][is_actual], atol=1e-5)
    assert feed.receipt.discards.size == 0


def test_a_meter_with_one_channel_is_served_after_a_day():
    assert Feed().send(series(home(hours=8), 3600, channel=IMPORT)) == list(range(25, 32))


@pytest.mark.parametrize("way", ["energy channels", "register channels"])
@pytest.mark.parametrize("gap", [20, 72])
@pytest.mark.parametrize("first", [10, 39, 40, 64])  # with 39 or 40, the log is full just then
def test_both_channels_are_waited_for_after_an_outage(way, gap, first):
    kwh = home(hours=first + gap + 5)
    feed = Feed()
    rows = ways(kwh, np.random.default_rng(0))[way]
    is_register = way == "register channels"
    live = range(first + gap, first + gap + 5)
    origins = feed.send(rows[: 8 * first + 2 * is_register], rows[8 * live.start :])
    assert origins == [*range(first), *range(live.start - is_register, live.stop)]
    np.testing.assert_allclose(feed.windows.last_actual[-5:], hourly(kwh)[-5:], atol=1e-5)
    if is_register:
        assert feed.windows.load[first, -1] == pytest.approx(hourly(kwh)[first : live.start].mean(), rel=1e-4)


@pytest.mark.parametrize("way", ["energy channels", "register", "register channels", "power"])
@pytest.mark.parametrize("live", [0.5, 4])
def test_a_backlog_of_any_kind_publishes_no_hour_twice(way, live):
    kwh = home(hours=200)
    feed = Feed()
    rows = ways(kwh, np.random.default_rng(0))[way]
    hour = (rows["start"] - T0) / 3600
    origins = feed.send(rows[hour < 100], rows[(hour >= 172) & (hour < 172 + live)], rows[hour >= 100])
    assert len(origins) == len(set(origins))
    np.testing.assert_allclose(feed.history(range(130, 200)), hourly(kwh)[130:], atol=1e-5)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("live", [2, 28])
@pytest.mark.parametrize("days", [(0, 1, 2, 3, 4), (4, 3, 2, 1, 0)], ids=str)
@pytest.mark.parametrize("by_channel", [False, True])
def test_a_backlog_of_any_kind_after_live_readings_loses_nothing(way, live, days, by_channel):
    kwh = home(hours=260)
    feed = Feed()
    rows = ways(kwh, np.random.default_rng(0))[way]
    hour = (rows["start"] - T0) // 3600
    backlog = [rows[(hour - 100) // 24 == day] for day in days]
    backlog = [part[(part["channel"] * by_channel).argsort(kind="stable")] for part in backlog]
    origins = feed.send(rows[hour < 100], rows[(hour >= 220) & (hour < 220 + live)], *backlog, rows[hour >= 220 + live])
    assert [origin for origin in origins if not 99 <= origin < 220] == [*range(99), *range(220, 260)]
    assert len(origins) == len(set(origins))
    np.testing.assert_allclose(feed.history(range(100, 260)), hourly(kwh)[100:], atol=1e-5)
    assert feed.estimated(range(100, 260)) == []


@pytest.mark.parametrize("way", ["energy channels", "register", "register channels", "power"])
@pytest.mark.parametrize("ahead", [100, 9000])
@pytest.mark.parametrize("lasted", [0.5, 3])
def test_a_meter_of_any_kind_comes_back_from_a_wrong_clock(way, ahead, lasted):
    kwh = home(hours=220)
    feed = Feed()
    rows = ways(kwh, np.random.default_rng(0))[way]
    rows["start"][(rows["start"] >= T0 + 100 * 3600) & (rows["start"] < T0 + (100 + lasted) * 3600)] += ahead * 3600
    origins = feed.send(rows)
    assert set(origins) >= set(range(104, 220))
    # A sample is replaced only by one of the same moment, so those of the wrong clock stay among the right ones.
    hours = [hour for hour in range(104, 220) if way != "power" or not 0 <= hour - 100 - ahead < lasted]
    np.testing.assert_allclose(feed.history(hours), hourly(kwh)[hours], atol=1e-5)


def test_an_export_register_may_count_downwards():
    kwh = home()
    feed = Feed()
    rows = ways(kwh, np.random.default_rng(0))["register channels"]
    rows["value"][1::2] *= -1
    assert feed.send(rows) == list(HOURS)
    np.testing.assert_allclose(feed.history(HOURS), hourly(kwh), atol=1e-5)


def test_single_hours_of_export_are_kept_however_long_ago_the_last_one_was():
    kwh = np.full(200, 0.5)
    feed = Feed()
    kwh[[10, 11, 90, 130]] = -2
    kwh[[91, 131]] = 2.5
    feed.send(registers(totals(kwh), interval_s=3600))
    np.testing.assert_allclose(feed.history(range(200)), kwh)


def test_small_dips_that_recur_are_export():
    kwh = np.tile([0.5, -2, 2.5, 0.5], 20)
    feed = Feed()
    feed.send(registers(totals(kwh), interval_s=3600))
    np.testing.assert_allclose(feed.history(range(80)), kwh)


@pytest.mark.parametrize("is_register_first", [True, False])
@pytest.mark.parametrize(("step", "factor"), [(96, 1), (4, 2), (1, 2)])
def test_a_register_outranks_power_only_if_it_tells_the_hours(is_register_first, step, factor):
    kwh = home()
    feed = Feed()
    rows = [samples(kwh, np.random.default_rng(0)), registers(totals(2 * kwh))[::step]]
    rows = np.concatenate(rows[::-1] if is_register_first else rows)
    assert set(feed.send(rows[rows["start"].argsort(kind="stable")])) >= set(HOURS[2:])
    np.testing.assert_allclose(feed.history(HOURS[2:]), factor * hourly(kwh)[2:], atol=1e-5)


def test_a_channel_that_falls_silent_is_no_longer_waited_for():
    feed = Feed()
    rows = series(np.full(100, 2.0), 3600, channel=IMPORT)
    feed.send(series([0.5, 0.5], 3600, channel=EXPORT), rows)
    np.testing.assert_allclose(feed.history([0, 1, *range(55, 99)]), [1.5, 1.5] + [2] * 44)


def test_channels_without_an_interval_never_give_one_alone():
    feed = Feed()
    rows = np.stack([series(np.full(9, kwh), 3600, channel=channel) for kwh, channel in ((3, IMPORT), (1, EXPORT))], 1)
    assert feed.send(_unstated(rows.ravel())) == list(range(2, 9))
    assert set(feed.windows.last_actual) == {2}


def test_a_meter_that_sends_several_kinds_is_counted_once_by_the_most_exact():
    kwh = home()
    feed = Feed()
    rows = np.concatenate([series(kwh), registers(totals(kwh * 2)), samples(kwh * 3, np.random.default_rng(0))])
    feed.send(rows[rows["start"].argsort(kind="stable")])
    np.testing.assert_allclose(feed.history(HOURS), hourly(kwh), atol=1e-5)
    assert set(feed.receipt.outcomes[rows[rows["start"].argsort(kind="stable")]["kind"] != ENERGY]) == {
        Outcome.SUPERSEDED
    }


@pytest.mark.parametrize("way", ["energy", "register", "power"])
def test_the_meters_multiplier_applies_after_a_rollover_is_seen(way):
    kwh = home()
    feed = Feed({"multiplier": 40})
    feed.send(ways(kwh, np.random.default_rng(0))[way])
    np.testing.assert_allclose(feed.history(HOURS), 40 * hourly(kwh), rtol=1e-4)


@pytest.mark.parametrize("kind", [REGISTER, POWER])
@pytest.mark.parametrize("position", [0, 100])
@pytest.mark.parametrize("wild", [T0 - 20 * 365 * 86400, T0 + 200 * 3600, 4_070_908_800])
def test_a_wild_stamp_costs_no_history(kind, position, wild):
    kwh = home()
    feed = Feed()
    rows = registers(totals(kwh)) if kind == REGISTER else samples(kwh, np.random.default_rng(0))
    assert feed.send(rows[:position], reading_rows(1, start=wild, value=5001, kind=kind), rows[position:]) == list(
        HOURS
    )
    np.testing.assert_allclose(feed.history(HOURS), hourly(kwh), atol=1e-5)


@pytest.mark.parametrize(("first", "hours"), [(48_000, 6), (5, 24)])
def test_a_register_sent_as_energy_is_refused_until_the_feed_is_put_right(first, hours):
    kwh = home()
    feed = Feed()
    assert feed.send(series(totals(kwh, first)[:200])) == list(range(hours))
    assert set(feed.receipt.outcomes[4 * hours :]) == {Outcome.LIKELY_REGISTER}
    assert np.isnan(feed.history(range(hours))).all()
    assert feed.send(series(kwh)[200:]) == list(range(50, 72))


def test_registers_of_both_channels_sent_as_energy_are_both_refused():
    kwh = home()
    feed = Feed()
    rows = both(series(totals(kwh), channel=IMPORT), series(totals(kwh / 2, 2000), channel=EXPORT))
    assert feed.send(rows[:400]) == list(range(6))
    assert set(feed.receipt.outcomes[48:]) == {Outcome.LIKELY_REGISTER}
    assert feed.send(ways(kwh, np.random.default_rng(0))["register channels"][400:]) == list(range(50, 72))
    np.testing.assert_allclose(feed.history(HOURS), [nan] * 50 + [*hourly(kwh)[50:]], atol=1e-5)


def test_a_load_that_happens_to_creep_up_at_first_is_served_once_it_falls():
    kwh = np.concatenate([1000 + np.arange(8), 1000 - np.arange(20)])
    assert Feed().send(series(kwh, 3600)) == [*range(6), *range(11, 28)]


def test_a_refused_register_may_be_sent_again_as_one():
    kwh = home()
    feed = Feed()
    feed.send(series(totals(kwh))[:40])
    assert feed.send(registers(totals(kwh))[40:]) == list(range(10, 72))


def test_old_readings_fill_empty_hours_and_nothing_else():
    kwh = home(hours=200)
    feed = Feed(witness=ON_TIME)
    rows = series(kwh)
    feed.send(rows[:40], rows[80:])
    rows["witness"] = SILENT
    others = series([9.0], start=T0 + 5 * 3600, witness=SILENT), series([65535], start=T0 + 78 * 900, witness=SILENT)
    assert feed.send(rows[40:78][::-1], *others) == []
    assert list(feed.receipt.outcomes[-3:]) == [Outcome.LATE, Outcome.TOO_LATE, Outcome.TOO_LATE]
    np.testing.assert_allclose(feed.history(range(21)), [*hourly(kwh)[:19], nan, hourly(kwh)[20]], rtol=1e-5)
    assert (feed.estimated(range(21)), feed.receipt.discards.size) == ([], 1)
