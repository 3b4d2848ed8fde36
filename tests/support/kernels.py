"""Compile the engine's and the readers' kernels into numba's cache, or each of pytest's workers would do so at once.

usage: python -m tests.support.kernels
"""

import tempfile
from pathlib import Path

import pandas as pd

from metercast.cli.main import main as metercast


def main():
    """Forecast a small file of energy and one of register totals, which between them call the large kernels."""
    stamps = pd.date_range("2026-01-05", periods=48, freq="h", tz="UTC")
    columns = {"kwh": [1, 2] * 24, "register_kwh": range(1000, 1048)}
    with tempfile.TemporaryDirectory() as folder:
        for name, values in columns.items():
            readings = Path(folder, f"{name}.csv")
            pd.DataFrame({"meter_id": "m", "timestamp": stamps, name: values}).to_csv(readings, index=False)
            status = metercast(["forecast", str(readings), "--output", str(Path(folder, "forecasts.csv"))])
            assert status == 0


if __name__ == "__main__":
    main()
