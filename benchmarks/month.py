"""A worker's memory over a month of readings, and the time of `totals` and `bridge` on what it read and wrote.

usage: python -m benchmarks.month [--meters 2000]
"""

import argparse

from benchmarks import fleet
from benchmarks.cluster import cluster, flags, publish, worker
from benchmarks.commands import metercast
from metercast.producers.simulator.fleet import simulate
from metercast.stream.calendar import Calendar

DAYS = 30
LOOK_EVERY = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--meters", type=int, default=2000)
    meters = parser.parse_args().meters
    with cluster() as scratch:
        publish(simulate(meters, DAYS, fleet.START, 900, 7, Calendar()))
        with worker("month", "confluent", scratch) as running:
            for day in range(LOOK_EVERY, DAYS + 1, LOOK_EVERY):
                resident = running.wait_for("readings_total", meters * day * 96)["process_resident_memory_bytes"]
                print(f"day {day}: {resident / 1e6:,.0f} MB")
        table = scratch / "meters.csv"
        table.write_text("meter_id,feeder\n" + "".join(f"sim-{n:06d},f{n // 100}\n" for n in range(meters)))
        run = metercast("totals", "--until-idle", "--meters-table", table, *flags("month"))
        print(run.report("totals", meters * DAYS * 24, "forecasts"))
        topics = "--set=bridge.topic=metercast.readings", "--set=topics.readings=bridged"
        print(metercast("bridge", "--until-idle", *topics, *flags("month")).report("bridge", meters * DAYS * 96))


if __name__ == "__main__":
    main()
