"""The file commands from start to exit, on one meter and on fleets of two sizes.

usage: python -m benchmarks.scaling
"""

import tempfile
from pathlib import Path

from benchmarks.commands import metercast

DAYS = 30


def main() -> None:
    print(f"--help: {metercast('--help').seconds:.2f} s")
    with tempfile.TemporaryDirectory() as scratch:
        readings, output, model = (Path(scratch, name) for name in ("in.parquet", "out.parquet", "model"))
        commands = {
            "forecast": ["--output", output],
            "backtest": ["--from", "2026-01-26"],
            "train": ["--minutes", 0.25, "--output", model],
        }
        for minutes, meters, names in (
            (15, 1, ["forecast"]),
            (15, 100, commands),
            (15, 1000, commands),
            (60, 1000, ["forecast"]),
            (1, 100, ["forecast"]),
        ):
            metercast(
                "simulate", "--meters", meters, "--days", DAYS, "--interval", f"{minutes}min", "--output", readings
            )
            for name in names:
                run = metercast(name, readings, *commands[name])
                print(run.report(f"{name}, {meters:,} meters of {minutes} min", meters * DAYS * 1440 // minutes))


if __name__ == "__main__":
    main()
