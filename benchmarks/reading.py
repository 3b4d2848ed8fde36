"""Reading a plain CSV file into batches in time order, beside `pyarrow.csv`.

usage: python -m benchmarks.reading [--meters 10000] [--days 10]
"""

import tempfile
import timeit
from pathlib import Path

import pyarrow.csv

from benchmarks.commands import new_parser, simulate_file
from metercast.consumers.files.recording import read_files
from metercast.consumers.settings import FileSettings


def read(path: Path) -> int:
    """Read the whole file, and return its number of readings."""
    with read_files([path], FileSettings()) as recording:
        return sum(len(batch) for batch in recording)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--meters", type=int, default=10_000)
    parser.add_argument("--days", type=int, default=10)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "readings.csv")
        simulate_file(path, arguments.meters, arguments.days)
        ours = min(timeit.repeat(lambda: read(path), number=1, repeat=3))
        theirs = min(timeit.repeat(lambda: pyarrow.csv.read_csv(path), number=1, repeat=3))
        print(f"{read(path):,} rows: {ours:.2f} s, against {theirs:.2f} s; {ours / theirs:.1f} times")


if __name__ == "__main__":
    main()
