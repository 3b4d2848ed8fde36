"""One meter's fault ends when its readings are good again.

usage: python -m tests.stream.test_recovery SEEDS    runs more seeds than the tests do, and prints each fault's worst
"""

import sys
from functools import cache

import numpy as np
import pytest

from metercast.stream.calendar import DAY, HOUR
from metercast.stream.readings import Readings
from metercast.stream.witness import witnesses
from tests.support.engines import forecasts_of, shipped_engine
from tests.support.feeds import H0, T0, fleet

DAYS = 20
YEAR_HOURS = 365 * DAY
MOST_ERROR = 1.2  # times the clean meter's


def error_code(rows, rng):
    rows["value"] = rng.choice([65535, 16777.215, 2**31 - 1, 4294967.295, -9999, np.nan])


def garbage(rows, rng):
    rows["value"] = rng.choice([-1, 1]) * 10 ** rng.uniform(3.5, 7, len(rows))


def wrong_unit(rows, rng):
    rows["value"] *= 1000


def register_total(rows, rng):
    rows["value"] = 23456 + rows["value"].cumsum()


def dead_sensor(rows, rng):
    rows["value"] = rng.uniform(0, 1e-4, len(rows)) * rng.integers(2)


def clock_ahead(rows, rng):
    rows["start"] += HOUR * rng.choice([2, 11, 30, 100, 200, 720, YEAR_HOURS, 20 * YEAR_HOURS])


def clock_behind(rows, rng):
    rows["start"] -= HOUR * rng.choice([2, 11, 100, 720, YEAR_HOURS])


def wrong_interval(rows, rng):
    rows["interval_s"] = rng.choice([1, 2, 60, 300, 3600])


def silence(rows, rng):
    rows["meter"] = -1


FAULTS = [
    error_code,
    garbage,
    wrong_unit,
    register_total,
    dead_sensor,
    clock_ahead,
    clock_behind,
    wrong_interval,
    silence,
]


def one_meter(rng):
    """Return a simulated meter's rows, and when each was written: at once, hours late, or in a replay."""
    rows = fleet(1, DAYS, int(rng.integers(1000)), int(rng.choice([900, 1800, 3600]))).rows
    ends = rows["start"] + rows["interval_s"]
    delivery_s = rng.choice([1, 4 * HOUR, 30 * YEAR_HOURS * HOUR])
    return rows, ends + -ends % delivery_s + 7.5


def latest_forecasts(rows, written_at):
    """Return the kWh by the hour that it is for. Of two forecasts for an hour, the later counts."""
    is_sent = rows["meter"] == 0
    rows = rows[is_sent]
    rows["witness"] = witnesses(rows, written_at[is_sent], DAY * HOUR)
    forecasts = forecasts_of(shipped_engine(), Readings(["m"], rows))
    hours = [int(stamp.timestamp()) // HOUR - H0 for stamp in forecasts["target_start"]]
    return dict(zip(hours, forecasts["kwh"], strict=True))


@cache
def clean_forecasts(seed):
    return latest_forecasts(*one_meter(np.random.default_rng(seed)))


def recovery(fault, seed):
    """Return the hours after a good one that lack a forecast, and the error three days on, over the clean meter's."""
    rng = np.random.default_rng(seed)
    rows, written_at = one_meter(rng)
    first = int(rng.choice([0, rng.integers(2 * DAY, 12 * DAY)], p=[0.2, 0.8]))
    end = first + int(rng.choice([1, 3, 20, 50]))
    hours = (rows["start"] - T0) // HOUR
    faulty = rows.copy()
    fault(faulty[hours.searchsorted(first) : hours.searchsorted(end)], rng)

    clean = clean_forecasts(seed)
    got = latest_forecasts(faulty, written_at)
    lacking = [hour for hour in clean if not first < hour <= end and hour not in got]
    later = range(end + 3 * DAY, DAYS * DAY)
    wanted, found = (np.array([forecasts.get(hour, np.nan) for hour in later]) for forecasts in (clean, got))
    actual = np.bincount(hours, rows["value"])[later]
    return lacking, np.abs(found - actual).mean() / np.abs(wanted - actual).mean()


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("seed", [1, 2, 3, 15])
def test_a_meter_recovers_from_any_one_fault(fault, seed):
    lacking, error = recovery(fault, seed)
    assert lacking == []
    assert error < MOST_ERROR


@pytest.mark.parametrize("seed", range(10))
def test_a_stray_stamp_costs_no_forecast(seed):
    rng = np.random.default_rng(seed)
    rows, written_at = one_meter(rng)
    rows = rows[: len(rows) // 4]
    place = rng.integers(1, len(rows))
    stray = rows[place].copy()
    stray["start"] += HOUR * rng.choice([2, 5, 11, 13, 100, YEAR_HOURS, -YEAR_HOURS])
    got = latest_forecasts(np.insert(rows, place, stray), np.insert(written_at[: len(rows)], place, written_at[place]))
    assert got == pytest.approx(latest_forecasts(rows, written_at[: len(rows)]), rel=1e-4, abs=1e-5)


if __name__ == "__main__":
    for each_fault in FAULTS:
        results = [recovery(each_fault, each_seed) for each_seed in range(int(sys.argv[1]))]
        errors = np.array([error for _, error in results])
        lacks = {each_seed: lacking[:4] for each_seed, (lacking, _) in enumerate(results) if lacking}
        print(each_fault.__name__, np.quantile(errors, [0.5, 0.9, 1]).round(2), errors.argmax(), lacks, flush=True)
