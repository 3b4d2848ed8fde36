"""A worker's memory over a month of readings, and the time of `totals` and `bridge` on what it read and wrote.

usage: python -m benchmarks.month [--meters 2000]
"""

from pathlib import Path

from benchmarks import fleet
from benchmarks.cluster import cluster, flags, publish, worker
from benchmarks.commands import metercast, new_parser
from metercast.producers.simulator.fleet import simulate
from metercast.stream.calendar import Calendar

DAYS = 30
DAYS_BETWEEN_LOOKS = 5
READINGS_A_DAY = 96
METERS_A_FEEDER = 100
GROUP = "month"


def watch_memory(meters: int, scratch: Path) -> None:
    with worker(GROUP, "confluent", scratch) as running:
        for day in range(DAYS_BETWEEN_LOOKS, DAYS + 1, DAYS_BETWEEN_LOOKS):
            running.wait_for("readings_total", meters * day * READINGS_A_DAY)
            print(f"day {day}: {running.resident_mb():,.0f} MB")


def time_totals(meters: int, scratch: Path) -> None:
    table = scratch / "meters.csv"
    rows = [f"sim-{number:06d},f{number // METERS_A_FEEDER}\n" for number in range(meters)]
    table.write_text("meter_id,feeder\n" + "".join(rows))
    run = metercast("totals", "--until-idle", "--meters-table", table, *flags(GROUP))
    print(run.report("totals", meters * DAYS * 24, "forecasts"))


def time_bridge(meters: int) -> None:
    topics = ["--set=bridge.topic=metercast.readings", "--set=topics.readings=bridged"]
    run = metercast("bridge", "--until-idle", *topics, *flags(GROUP))
    print(run.report("bridge", meters * DAYS * READINGS_A_DAY))


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--meters", type=int, default=2000)
    meters = parser.parse_args().meters
    with cluster() as scratch:
        publish(simulate(meters, DAYS, fleet.START, fleet.INTERVAL_S, fleet.SEED, Calendar()))
        watch_memory(meters, scratch)
        time_totals(meters, scratch)
        time_bridge(meters)


if __name__ == "__main__":
    main()
