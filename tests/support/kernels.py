"""Compile the large kernels into numba's cache. Otherwise all of pytest's workers would compile them at once.

usage: python -m tests.support.kernels
"""

import tempfile
from pathlib import Path

from metercast.cli.main import main as metercast
from tests.support.fuzz import check_isolation


def main():
    """Forecast a file of plain energy, and then messages of every kind, for which ingest is compiled once more."""
    with tempfile.TemporaryDirectory() as folder:
        readings = str(Path(folder, "readings.csv"))
        forecasts = str(Path(folder, "forecasts.csv"))
        metercast(["simulate", "--meters", "1", "--days", "3", "--output", readings])
        metercast(["forecast", readings, "--output", forecasts])
    check_isolation(seed=0, count=1000)


if __name__ == "__main__":
    main()
