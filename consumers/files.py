"""Files of readings, in any row order, as batches in time order.

Rows are dealt into piles by meter, each pile is sorted alone, and the piles are merged as they are read. Piles spill
to temporary files, so memory holds about a sixtieth of the input.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from consumers.cells import ROW, read_rows
from consumers.settings import FileSettings
from consumers.tables import open_table
from consumers.timeline import NO_INTERVAL, in_time_order, to_readings
from stream.arrays import Record, Records
from stream.errors import InputError
from stream.readings import READING, Readings

PILES = 64
PILE_MEMORY_BYTES = 4 << 20
BATCH_READINGS = 1 << 18


class Recording:
    """Sorted readings, which can be gone through any number of times."""

    def __init__(self, meter_ids: Sequence[str], piles: list[IO[bytes]], row_count: int) -> None:
        self.meter_ids, self._piles = meter_ids, [pile for pile in piles if pile.tell()]
        self.count = sum(pile.tell() for pile in piles) // READING.itemsize
        self.left_out = row_count - self.count  # for want of an interval

    def __iter__(self) -> Iterator[Readings]:
        block = BATCH_READINGS // len(self._piles)
        positions = [0] * len(self._piles)
        while sum(positions) < self.count:
            blocks = [_read(pile, position, block) for pile, position in zip(self._piles, positions, strict=True)]
            # Up to the earliest end of a full block, nothing that is still unread can come first.
            bound = min((rows["start"][-1] for rows in blocks if len(rows) == block), default=np.iinfo(np.int64).max)
            due = [rows[: rows["start"].searchsorted(bound, "right")] for rows in blocks]
            positions = [position + len(rows) for position, rows in zip(positions, due, strict=True)]
            yield Readings(self.meter_ids, in_time_order(np.frombuffer(b"".join(map(bytes, due)), READING)))


@contextmanager
def read_files(paths: Sequence[Path], settings: FileSettings, most_meters: float = math.inf) -> Iterator[Recording]:
    """Every file is read and checked before the first batch is given."""
    tables, meter_codes = [open_table(path, settings.encoding) for path in paths], dict[str, int]()

    def blame(row: Record, problem: str) -> InputError:
        return InputError(f"{tables[row['file']].locate(int(row['line']))}: {problem}")

    with ExitStack() as stack:
        piles: list[IO[bytes]] = [stack.enter_context(SpooledTemporaryFile(PILE_MEMORY_BYTES)) for _ in range(PILES)]
        count = 0
        for number, table in enumerate(tables):
            for rows in read_rows(table, settings, meter_codes):
                rows["file"], count = number, count + len(rows)
                if len(meter_codes) > most_meters:
                    raise InputError(
                        f"{table.path}: over {most_meters:,} meters; check --meter-column, or raise limits.meters"
                    )
                _deal(rows, piles)
        if not count:
            raise InputError(f"{paths[0]}: there are no readings")
        for pile in [pile for pile in piles if pile.tell()]:
            pile.seek(0)
            readings = to_readings(np.frombuffer(pile.read(), ROW), settings, blame)
            pile.seek(0)
            pile.truncate()
            pile.write(readings.view(np.uint8).data)
        recording = Recording(list(meter_codes), piles, count)
        if recording.left_out > recording.count:
            raise InputError(f"{paths[0]}: most readings cannot be used: {NO_INTERVAL}")
        yield recording


def _deal(rows: Records, piles: list[IO[bytes]]) -> None:
    numbers = (rows["reading"]["meter"] % PILES).astype(np.uint8)
    parts = np.split(rows.take(numbers.argsort(kind="stable")), np.bincount(numbers, minlength=PILES).cumsum()[:-1])
    for pile, part in zip(piles, parts, strict=True):
        pile.write(part.view(np.uint8).data)


def _read(pile: IO[bytes], first: int, count: int) -> Records:
    pile.seek(first * READING.itemsize)
    return np.frombuffer(pile.read(count * READING.itemsize), READING)
