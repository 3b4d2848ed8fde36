"""Reading a plain CSV file into batches in time order, beside `pyarrow.csv`.

usage: python -m benchmarks.reading [--meters 10000] [--days 10]
"""

import argparse
import tempfile
import timeit
from pathlib import Path

import pyarrow.csv

from benchmarks.commands import metercast
from metercast.consumers.files.recording import read_files
from metercast.consumers.settings import FileSettings


def read(path: Path) -> int:
    with read_files([path], FileSettings()) as recording:
        return sum(map(len, recording))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--meters", type=int, default=10_000)
    parser.add_argument("--days", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "readings.csv")
        metercast("simulate", "--meters", arguments.meters, "--days", arguments.days, "--output", path)
        ours = min(timeit.repeat(lambda: read(path), number=1, repeat=3))
        theirs = min(timeit.repeat(lambda: pyarrow.csv.read_csv(path), number=1, repeat=3))
        print(f"{read(path):,} rows: {ours:.2f} s, against {theirs:.2f} s; {ours / theirs:.1f} times")


if __name__ == "__main__":
    main()
