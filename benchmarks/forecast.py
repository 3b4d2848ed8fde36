"""`metercast forecast` from start to exit, beside Bytewax.

usage: python -m benchmarks.forecast [--meters 100000] [--days 3] [--minutes 15] [--format parquet] [--peers PYTHON]

A meter's first day needs no network, so the rate of the later days is given too. PYTHON has Bytewax and river.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.commands import metercast

PROCESSES = 2


def bytewax(python: Path, readings: Path, job: str) -> float:
    """Seconds, without its start."""
    command = [python, Path(__file__).parent / "peers/bytewax_flow.py", readings, job]
    processes = [
        subprocess.Popen([*command, str(number), str(PROCESSES)], cwd=readings.parent, stdout=subprocess.PIPE)
        for number in range(PROCESSES)
    ]
    return max(float(process.communicate()[0]) for process in processes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--meters", type=int, default=100_000)
    parser.add_argument("--days", type=int, default=3)
    parser.add_argument("--minutes", type=int, default=15, help="of a reading")
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--peers", type=Path)
    arguments = parser.parse_args()
    meters = arguments.meters
    a_day = arguments.meters * 1440 // arguments.minutes
    with tempfile.TemporaryDirectory() as scratch:
        runs = {}
        output = Path(scratch, f"forecasts.{arguments.format}")
        for name, count, days in (("compiled", 1, 2), ("first", meters, 1), ("all", meters, arguments.days)):
            readings = Path(scratch, f"{name}.{arguments.format}")
            interval = f"{arguments.minutes}min"
            metercast("simulate", "--meters", count, "--days", days, "--interval", interval, "--output", readings)
            runs[name] = metercast("forecast", readings, "--output", output)
        print(runs["all"].report("forecast", a_day * arguments.days))
        later_s = runs["all"].seconds - runs["first"].seconds
        print(f"after the first day: {a_day * (arguments.days - 1) / later_s:,.0f} a second")
        if arguments.peers:
            hours = Path(scratch, "hours.parquet")
            pq.write_table(pq.read_table(Path(scratch, "first.parquet"))[: a_day // 6], hours)
            for job in ("reading", "hour"):
                rate = a_day // 6 / bytewax(arguments.peers, hours, job)
                print(f"Bytewax, a forecast each {job}: {rate:,.0f} readings a second")


if __name__ == "__main__":
    main()
