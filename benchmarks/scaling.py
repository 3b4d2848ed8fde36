"""The file commands from start to exit, on one meter and on fleets of two sizes.

usage: python -m benchmarks.scaling
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import metercast, simulate_file

DAYS = 30


class Case(NamedTuple):
    meters: int
    minutes: int  # of a reading
    commands: tuple[str, ...] = ("forecast",)


CASES = (
    Case(meters=1, minutes=15),
    Case(meters=100, minutes=15, commands=("forecast", "backtest", "train")),
    Case(meters=1000, minutes=15, commands=("forecast", "backtest", "train")),
    Case(meters=1000, minutes=60),
    Case(meters=100, minutes=1),
)


def main() -> None:
    print(f"--help: {metercast('--help').seconds:.2f} s")
    with tempfile.TemporaryDirectory() as scratch:
        readings = Path(scratch, "readings.parquet")
        flags = {
            "forecast": ["--output", Path(scratch, "forecasts.parquet")],
            "backtest": ["--from", "2026-01-26"],
            "train": ["--minutes", 0.25, "--output", Path(scratch, "model")],
        }
        for case in CASES:
            count = simulate_file(readings, case.meters, DAYS, case.minutes)
            for command in case.commands:
                run = metercast(command, readings, *flags[command])
                print(run.report(f"{command}, {case.meters:,} meters of {case.minutes} min", count))


if __name__ == "__main__":
    main()
