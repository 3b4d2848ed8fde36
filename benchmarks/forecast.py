"""`metercast forecast` from start to exit, beside Bytewax.

usage: python -m benchmarks.forecast [--meters 100000] [--days 3] [--minutes 15] [--format parquet] [--peers PYTHON]

A meter's first day needs no network, so the rate of the later days is given too. PYTHON has Bytewax and river.
"""

import subprocess
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.commands import PEER_JOBS, PEERS, Run, metercast, new_parser, printed_number, simulate_file

PEER_PROCESSES = 2
PEER_HOURS = 4  # The peer is given only these first hours of the readings.


def forecast_simulated(readings: Path, meters: int, days: int, minutes: int) -> Run:
    simulate_file(readings, meters, days, minutes)
    return metercast("forecast", readings, "--output", readings.with_stem("forecasts"))


def bytewax_seconds(python: Path, readings: Path, job: str) -> float:
    """Return the time of the slowest of the peer's processes, without its start."""
    command = [python, PEERS / "bytewax_flow.py", readings, job]
    processes = [
        subprocess.Popen([*command, str(number), str(PEER_PROCESSES)], cwd=readings.parent, stdout=subprocess.PIPE)
        for number in range(PEER_PROCESSES)
    ]
    return max(printed_number(process) for process in processes)


def measure_bytewax(python: Path, first_day: Path) -> None:
    table = pq.read_table(first_day)
    table = table[: len(table) * PEER_HOURS // 24]
    first_hours = first_day.with_stem("first_hours")
    pq.write_table(table, first_hours)
    for job in PEER_JOBS:
        rate = len(table) / bytewax_seconds(python, first_hours, job)
        print(f"Bytewax, a forecast each {job}: {rate:,.0f} readings a second")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--meters", type=int, default=100_000)
    parser.add_argument("--days", type=int, default=3)
    parser.add_argument("--minutes", type=int, default=15, help="of a reading")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--peers", type=Path)
    arguments = parser.parse_args()
    meters = arguments.meters
    days = arguments.days
    minutes = arguments.minutes
    readings_a_day = meters * 24 * 60 // minutes

    with tempfile.TemporaryDirectory() as scratch:
        all_days = Path(scratch, f"all_days.{arguments.format}")
        first_day = all_days.with_stem("first_day")
        # This run only fills numba's cache.
        forecast_simulated(all_days.with_stem("warm_up"), meters=1, days=2, minutes=minutes)
        first_day_run = forecast_simulated(first_day, meters, days=1, minutes=minutes)
        whole_run = forecast_simulated(all_days, meters, days, minutes)

        print(whole_run.report("forecast", readings_a_day * days))
        later_seconds = whole_run.seconds - first_day_run.seconds
        print(f"after the first day: {readings_a_day * (days - 1) / later_seconds:,.0f} a second")
        if arguments.peers:
            measure_bytewax(arguments.peers, first_day)


if __name__ == "__main__":
    main()
