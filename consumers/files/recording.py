"""Files of readings, in any row order, as batches in time order.

Rows are dealt into piles by meter, each pile is sorted alone, and the piles are merged as they are read. Piles spill
to temporary files, so memory holds about a sixtieth of the input, or one meter's rows if those are more.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np

from metercast.consumers.files.nem12 import Nem12Reader, nem12_delimiter
from metercast.consumers.files.rows import ROW, MeterCodes, Reader
from metercast.consumers.files.sources import Source, sources_of
from metercast.consumers.files.tables.columns import SHEET
from metercast.consumers.files.tables.formats import BINARY_SUFFIXES, open_tables
from metercast.consumers.files.tables.picker import NONE
from metercast.consumers.files.tables.reader import TableReader
from metercast.consumers.files.timeline import NO_INTERVAL, in_time_order, to_readings
from metercast.consumers.files.xml_feeds import xml_reader
from metercast.consumers.settings import FileSettings
from metercast.stream.arrays import Record, Records
from metercast.stream.errors import InputError
from metercast.stream.readings import READING, Readings
from metercast.stream.site import Meter

MOST_FILES = 60_000
PILES = 64
PILE_MEMORY_BYTES = 4 << 20
BATCH_READINGS = 1 << 18


class Recording:
    """Sorted readings, which can be gone through any number of times."""

    def __init__(
        self, meter_ids: Sequence[str], piles: list[IO[bytes]], left_out: int, readers: Sequence[Reader]
    ) -> None:
        self.meter_ids = meter_ids
        self._piles = [pile for pile in piles if pile.tell()]
        self.count = sum(pile.tell() for pile in piles) // READING.itemsize
        self.left_out = left_out  # rows, for want of an interval
        self.readers = readers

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


class _Origins:
    def __init__(self, readers: Sequence[Reader]) -> None:
        self._readers = readers

    def error(self, row: Record, problem: str) -> InputError:
        return InputError(f"{self._readers[row['file']].locate(int(row['line']))}: {problem}")

    def difference(self, row: Record, other: Record) -> str | None:
        reader = self._readers[row["file"]]
        earlier = self._readers[other["file"]]
        if reader is earlier and isinstance(reader, TableReader):
            return reader.difference(int(row["line"]), int(other["line"]))
        if all(isinstance(each, TableReader) and each.is_unnamed_sheet for each in (reader, earlier)):
            advice = f"if each sheet is a meter, pass --meter-column {SHEET}; if they overlap, --meter-column {NONE}"
            return f"first in {earlier.label}; {advice}"
        return None


@contextmanager
def read_files(
    paths: Sequence[Path],
    settings: FileSettings,
    known: Mapping[str, Meter] | None = None,
    most_meters: float = math.inf,
    on_progress: Callable[[float], None] = lambda _: None,
) -> Iterator[Recording]:
    """Every file is read and checked before the first batch is given. Progress runs from 0 to 1."""
    sources = {path: sources_of(path) for path in paths}
    meters = MeterCodes(most_meters)
    readers: list[Reader] = []
    if sum(map(len, sources.values())) > MOST_FILES:
        raise InputError(f"more than {MOST_FILES:,} files cannot be read at once")

    with ExitStack() as stack:
        piles: list[IO[bytes]] = [stack.enter_context(SpooledTemporaryFile(PILE_MEMORY_BYTES)) for _ in range(PILES)]
        done = 0
        total = sum(path.stat().st_size for path in sources) or 1
        for path, parts in sources.items():
            for source in parts:
                for reader in _readers(source, settings, known or {}):
                    for rows in reader.rows(meters):
                        rows["file"] = len(readers)
                        _deal(rows, piles)
                        on_progress((done + source.bytes_read) / total / 2)
                    readers.append(reader)
            done += path.stat().st_size
        if not (piles := [pile for pile in piles if pile.tell()]):
            raise InputError(f"{paths[0]}: there are no readings")
        left_out = 0
        for number, pile in enumerate(piles, 1):
            pile.seek(0)
            timeline = to_readings(np.frombuffer(pile.read(), ROW), settings, _Origins(readers))
            pile.seek(0)
            pile.truncate()
            pile.write(timeline.readings.view(np.uint8).data)
            left_out += timeline.left_out
            on_progress((1 + number / len(piles)) / 2)
        recording = Recording(list(meters), piles, left_out, readers)
        if left_out > recording.count:
            raise InputError(f"{paths[0]}: most readings cannot be used: {NO_INTERVAL}")
        if not recording.count:
            raise InputError(f"{paths[0]}: its totals or samples do not span one whole interval")
        yield recording


def _readers(source: Source, settings: FileSettings, known: Mapping[str, Meter]) -> Sequence[Reader]:
    suffix = source.name.suffix.lower()
    if suffix == ".xml":
        return [xml_reader(source, settings)]
    if suffix not in BINARY_SUFFIXES and (delimiter := nem12_delimiter(source, settings.encoding)):
        return [Nem12Reader(source, settings.encoding, delimiter)]
    tables = open_tables(source, settings.encoding, next(iter(settings.time_column), None))
    return [TableReader(table, settings, known) for table in tables]


def _deal(rows: Records, piles: list[IO[bytes]]) -> None:
    numbers = (rows["reading"]["meter"] % PILES).astype(np.uint8)
    parts = np.split(rows.take(numbers.argsort(kind="stable")), np.bincount(numbers, minlength=PILES).cumsum()[:-1])
    for pile, part in zip(piles, parts, strict=True):
        pile.write(part.view(np.uint8).data)


def _read(pile: IO[bytes], first: int, count: int) -> Records:
    pile.seek(first * READING.itemsize)
    return np.frombuffer(pile.read(count * READING.itemsize), READING)
