"""The functions of the Python API, on a small and a large table.

usage: python -m benchmarks.api [--meters 1000] [--days 21] [--only update] [--cpu-time]

Each figure is taken after a first call, which imports and compiles. It fails if a one-meter update takes 5 ms or more.
"""

import argparse
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

import metercast
from metercast.producers.records import readings_table
from metercast.producers.simulator.fleet import simulate
from metercast.stream.calendar import Calendar

START = 1_767_571_200  # 5 January 2026
INTERVAL_S = 900
READINGS_AN_HOUR = 4
TIMED_HOURS = 200
FLEET_HOURS = 6
MOST_UPDATE_MS = 5
ZONE = "Europe/Vienna"

Clock = Callable[[], float]


def fleet(meters: int, days: int) -> pd.DataFrame:
    batches = simulate(meters, days, START, INTERVAL_S, 0, Calendar())
    return metercast.read(pa.concat_tables(map(readings_table, batches)))


def milliseconds(call: Callable[[], object], clock: Clock) -> float:
    began = clock()
    call()
    return 1000 * (clock() - began)


def one_meters_feeds() -> Iterator[tuple[str, pd.DataFrame, dict[str, object]]]:
    """Yield a title, a table and keywords for each way in which readings commonly come."""
    readings = fleet(1, 28)
    plain = readings[["meter_id", "timestamp", "kwh"]].assign(kwh=readings["kwh"].abs())
    plain.attrs = {}
    local_ends = (plain["timestamp"] + pd.Timedelta(seconds=INTERVAL_S)).dt.tz_convert(ZONE).dt.tz_localize(None)
    yield "as read", readings, {}
    yield "as read, 24 hours ahead", readings, {"horizon": 24}
    yield "without intervals", plain, {}
    yield "local stamps at the end", plain.assign(timestamp=local_ends), {"timezone": ZONE, "stamp": "end"}
    yield "a register", plain.assign(kwh=plain["kwh"].cumsum()), {"cumulative": True}


def time_one_meters_updates(clock: Clock) -> float:
    """Time updates of an hour's rows, each of which triggers a forecast. Return the slowest feed's median."""
    medians = []
    for title, table, keywords in one_meters_feeds():
        live = metercast.Forecaster(**keywords)
        first_timed = len(table) - TIMED_HOURS * READINGS_AN_HOUR
        live.update(table[:first_timed])
        pieces = [table[first : first + READINGS_AN_HOUR] for first in range(first_timed, len(table), READINGS_AN_HOUR)]
        times = [milliseconds(partial(live.update, piece), clock) for piece in pieces]
        medians.append(statistics.median(times))
        slow = statistics.quantiles(times, n=20)[-1]
        print(f"update, one meter, {title}: {medians[-1]:.2f} ms, and {slow:.2f} ms at the 95th percentile")
    return max(medians)


def time_functions(meters: int, days: int, clock: Clock, folder: Path) -> dict[str, float]:
    readings = fleet(meters, days)
    readings.to_parquet(folder / "readings.parquet")
    latest = metercast.forecast(readings, latest=True)
    last_week = readings["timestamp"].max() - pd.Timedelta(days=7)
    hour_rows = meters * READINGS_AN_HOUR
    live = metercast.Forecaster(start=last_week)
    live.update(readings[: -FLEET_HOURS * hour_rows])
    calls = {
        "read, a table": lambda: metercast.read(readings),
        "read, a Parquet file": lambda: metercast.read(folder / "readings.parquet"),
        "forecast": lambda: metercast.forecast(readings),
        "forecast, the latest 24 hours": lambda: metercast.forecast(readings, horizon=24, latest=True),
        "plot": lambda: metercast.plot(readings, latest, output=folder / "plot.png"),
        "backtest of a week": lambda: metercast.backtest(readings, start=last_week).scores,
        "train, with the least time": lambda: metercast.train(readings, output=folder / "model", minutes=0.01),
        "save": lambda: live.save(folder / "state"),
        "load": lambda: metercast.Forecaster.load(folder / "state"),
    }
    times = {title: milliseconds(call, clock) for title, call in calls.items()}
    firsts = range(len(readings) - FLEET_HOURS * hour_rows, len(readings), hour_rows)
    hours = [partial(live.update, readings[first : first + hour_rows]) for first in firsts]
    return times | {"update, an hour of all": statistics.median(milliseconds(hour, clock) for hour in hours)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--meters", type=int, default=1000, help="in the large table; the small one has one")
    parser.add_argument("--days", type=int, default=21)
    parser.add_argument("--only", choices=["update", "functions"])
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that has other work")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    warnings.simplefilter("ignore", metercast.DataWarning)

    if arguments.only != "update":
        with tempfile.TemporaryDirectory() as scratch:
            sizes = (1, 1, arguments.meters)  # The first round only warms up.
            _, small, large = (time_functions(meters, arguments.days, clock, Path(scratch)) for meters in sizes)
        print(f"{f'ms, for {arguments.days} days':32}{'1 meter':>12}{f'{arguments.meters:,} meters':>16}")
        for title in small:
            print(f"{title:32}{small[title]:12,.1f}{large[title]:16,.1f}")
    if arguments.only != "functions" and time_one_meters_updates(clock) >= MOST_UPDATE_MS:
        sys.exit(f"a one-meter update must take under {MOST_UPDATE_MS} ms")


if __name__ == "__main__":
    main()
