import numpy as np
import pytest

from metercast.stream.readings import IMPOSSIBLE, ON_TIME, RECENT, SILENT
from metercast.stream.witness import witnesses
from tests.support.feeds import T0, series

DAY_S = 86400


@pytest.mark.parametrize(
    ("written_at", "wanted"),
    [
        (T0 + 905.3, ON_TIME),
        (T0 + 700.1, ON_TIME),  # The producer's clock is a little behind.
        (T0 + 3 * 3600 + 0.5, RECENT),
        (T0 + 4 * DAY_S + 0.5, SILENT),
        (T0 - 1800.5, SILENT),
        (T0 - 11 * 3600, SILENT),
        (T0 - 2 * DAY_S, IMPOSSIBLE),
        (T0, SILENT),
        (T0 + 0.25, SILENT),  # The stamp had those milliseconds too.
        (T0 + 900, SILENT),
        (T0 / 1000, SILENT),
        (-0.001, SILENT),
    ],
)
def test_a_quarter_hour(written_at, wanted):
    assert witnesses(series([1]), np.array([written_at]), DAY_S).tolist() == [wanted]


def test_a_week_in_a_message_that_has_the_time_of_its_first_or_last_reading():
    week = series(np.ones(168), 3600, ends_message=np.arange(168) == 167)
    found = witnesses(np.tile(week, 3), np.repeat([T0, T0 + 7 * DAY_S, T0 + 5.5], 168), DAY_S)
    assert set(found[: 2 * 168]) == {SILENT}
    assert set(found[2 * 168 + 25 :]) == {IMPOSSIBLE}


def test_no_readings():
    assert len(witnesses(series([]), np.zeros(0), DAY_S)) == 0
