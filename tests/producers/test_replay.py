"""The pace of a replay, on a clock that moves only while the replay sleeps."""

import pytest

from metercast.producers.replay import as_they_end, paced
from metercast.stream.readings import Readings
from tests.support.feeds import T0, series


class Clock:
    def __init__(self):
        self.now = T0

    def time(self):
        return self.now

    monotonic = time

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr("metercast.producers.replay.time", clock)
    return clock


def test_a_paced_replay_keeps_to_the_stamps_but_waits_an_hour_of_data_at_most(clock):
    rows = series([1, 2, 3, 4])
    rows["start"] = [T0, T0, T0 + 900, T0 + 10**8]
    sent = [(clock.now - T0, batch.rows["value"].tolist()) for batch in paced([Readings(["m"], rows)], speed=100)]
    assert sent == [(0, [1, 2]), (9, [3]), (9 + 36, [4])]


def test_a_live_replay_sends_the_past_at_once_and_the_rest_as_it_ends(clock):
    readings = Readings(["m"], series([1, 2, 3, 4], interval_s=60, start=T0 - 120))
    sent = [(clock.now - T0, batch.rows["value"].tolist()) for batch in as_they_end([readings])]
    assert sent == [(0, [1, 2]), (60, [3]), (120, [4])]
