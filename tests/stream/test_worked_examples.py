"""The worked examples of docs/engine.md. Hours are counted from Monday at midnight."""

import numpy as np
import pytest

from metercast.stream.meters.store import MeterStore
from metercast.stream.readings import POWER, REGISTER, Readings, reading_rows
from tests.support.engines import Feed, shipped_engine
from tests.support.feeds import T0, series

FRIDAY = 96


def at(*hours, value=1, **columns):
    return reading_rows(len(hours), start=T0 + np.round(np.array(hours) * 3600), value=value, **columns)


def hourly(*hours):
    return at(*hours, interval_s=3600)


def until_monday_nine():
    feed = Feed()
    feed.send(hourly(*range(-100, 10)))
    return feed


def test_hours_and_triggers():
    feed = Feed()
    message = at(*np.arange(11.25, 15, 0.25), interval_s=900, ends_message=np.arange(15) == 14)
    singles = [[9, 9.25, 9.5], [9.75], [10, 10.25, 10.5], [11]]
    assert [feed.send(at(*hours, interval_s=900)) for hours in singles] == [[], [9], [], [10]]
    assert feed.send(message) == [14]
    assert feed.estimated(range(9, 15)) == [10]


def test_a_late_feed_is_swept():
    engine = shipped_engine()
    store = MeterStore()
    steps = [engine.step([(store, Readings(["m"], at(*range(8), interval_s=3600, ends_message=np.arange(8) == 7)))])]
    for now in T0 + 3600 * np.array([8.75, 9.75, 10.75]):
        steps.append(engine.sweep(store, engine.due(store, now), now))
    published = [(row["target_start"].hour, row["horizon"]) for step in steps for row in step.forecasts.to_pylist()]
    assert published == [(8, 1), (9, 2), (10, 3), (11, 4)]


@pytest.mark.parametrize(
    ("sent", "origins", "discarded"),
    [((FRIDAY + 9, FRIDAY + 10), [FRIDAY + 9, FRIDAY + 10], 0), ((FRIDAY + 9, 10), [10], 0), ((200, 10), [10], 1)],
)
def test_a_jump_ahead(sent, origins, discarded):
    feed = until_monday_nine()
    assert (feed.send(hourly(*sent)), feed.receipt.discards.size) == (origins, discarded)


def test_a_backlog():
    feed = until_monday_nine()
    feed.send(hourly(*range(FRIDAY + 9, FRIDAY + 14)))
    assert feed.send(hourly(10, 11, 12, FRIDAY + 14)) == [10, 11, 12, FRIDAY + 14]
    assert feed.history([10, 11, 12]).tolist() == [1, 1, 1]


def test_a_wrong_clock():
    feed = until_monday_nine()
    feed.send(hourly(*range(FRIDAY + 9, FRIDAY + 14)))
    right = range(15, FRIDAY + 20)
    assert feed.send(at(*right, value=2, interval_s=3600)) == list(right)


def test_a_register_is_interpolated():
    feed = Feed()
    feed.send(at(9, 9 + 5 / 6, 10 + 1 / 3, 11, value=[100, 100, 100.6, 100.6], kind=REGISTER))
    np.testing.assert_allclose(feed.history([9, 10]), [0.2, 0.4], rtol=1e-6)


@pytest.mark.parametrize(
    ("totals", "kwh", "estimated"),
    [
        ([99_998.8, 99_999.8, 0.3, 1.3], [1, 0.5, 1], []),
        ([499.25, 500.25, 500.2, 501.25], [1, 0, 1], []),
        ([499, 500, 0, 501], [1, 0.5, 0.5], [1, 2]),
        ([499, 500, 7, 8], [1, 1, 1], [1]),
        ([499, 500, 499, 498], [1, -1, -1], []),
    ],
)
def test_a_registers_steps(totals, kwh, estimated):
    feed = Feed()
    feed.send(series(totals, 3600, kind=REGISTER))
    np.testing.assert_allclose(feed.history(range(3)), kwh, atol=1e-6)
    assert feed.estimated(range(3)) == estimated


def test_power_holds_until_the_next_sample():
    feed = Feed()
    feed.send(at(9, 9.75, 10, value=[2, 6, 1], kind=POWER))
    assert feed.history([9]).tolist() == [3]


@pytest.mark.parametrize(("second", "kwh", "estimated"), [(np.nan, 1, [48]), (65535, 1, [48]), (2.5, 3.25, [])])
def test_cleaning(second, kwh, estimated):
    feed = Feed()
    feed.send(series([0.25] * 193 + [second, 0.25, 0.25]))
    assert (feed.history([48]).tolist(), feed.estimated([48])) == ([kwh], estimated)
