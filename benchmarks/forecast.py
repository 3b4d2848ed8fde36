"""`metercast forecast` from start to exit, on simulated 15-minute meters.

usage: python -m benchmarks.forecast [--meters 20000] [--days 21] [--format parquet]

Exits 1 below the target rate. Three weeks by default, so that all but the first day is forecast by the network.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import metercast

TARGET_READINGS_PER_S = 60_000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--meters", type=int, default=20_000)
    parser.add_argument("--days", type=int, default=21)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        readings, forecasts = (Path(scratch, f"{name}.{arguments.format}") for name in ("readings", "forecasts"))
        for meters, days in ((1, 2), (arguments.meters, arguments.days)):  # the first fills the compiler's cache
            metercast("simulate", "--meters", meters, "--days", days, "--seed", 7, "--output", readings)
            run = metercast("forecast", readings, "--output", forecasts)
    count = arguments.meters * arguments.days * 96
    print(run.report("forecast", count))
    return int(count / run.seconds < TARGET_READINGS_PER_S)


if __name__ == "__main__":
    sys.exit(main())
