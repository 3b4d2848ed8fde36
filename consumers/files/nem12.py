"""NEM12, the Australian market's interval data. It is read line by line, so that a bad record can be named.

Each line is a record, whose first cell gives its type. A stream is one quantity at one metering point, or NMI.
"""

import csv
import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

import numpy as np

from metercast.consumers.files.rows import MOST_SERIES, PART, MeterCodes, new_rows
from metercast.consumers.files.sources import Source
from metercast.consumers.files.tables.formats import text_of
from metercast.consumers.messages.units import UNITS, find_unit, is_power
from metercast.stream.arrays import Records
from metercast.stream.calendar import HOUR
from metercast.stream.errors import InputError
from metercast.stream.readings import ENERGY, EXPORT, IMPORT, POWER

MARKET_TIME = timezone(timedelta(hours=10))  # all year, in every state
CHANNELS = {"E": IMPORT, "B": EXPORT}  # by the first letter of a stream's suffix; the others are not active energy
DAYS_AT_ONCE = 2000

_FILE_HEADER = "100"
_STREAM = "200"  # starts a stream
_NEM13_READING = "250"
_DAY = "300"  # has one day's values of the stream
_QUALITY = "400"  # has the quality of some intervals of the day before it
_TRANSACTION = "500"
_FILE_END = "900"

# A quality starts with A for actual, V to leave it to the 400 records, or one of these.
_NULL = "N"
_ESTIMATED = ("E", "S", "F", "")  # an estimate, a substitute, a final substitute, or a 400 record that does not say

# A file starts with its header, or else with a stream and its first day.
_FILE_START = re.compile(r'\s*(?:"?100"?([,;\t])"?NEM1[23]|200([,;\t])\w+\2.*\n300\2)', re.IGNORECASE)


def nem12_delimiter(source: Source, encoding: str) -> str | None:
    """Return a NEM12 file's delimiter, and None for any other file. A spreadsheet may have saved it with ; or tabs."""
    with text_of(source, encoding) as text:
        match = _FILE_START.match(text.read(1000))
    if match is None:
        return None
    after_header, after_stream = match.groups()
    return after_header or after_stream


class Nem12Reader:
    def __init__(self, source: Source, encoding: str, delimiter: str) -> None:
        self.label = str(source)
        self._source = source
        self._encoding = encoding
        self._delimiter = delimiter
        self._suffixes: list[str] = []
        self._has_stream = False
        self._template: Records | None = None  # a day of the present stream; None while that is left out
        self._days: list[Records] = []  # read, but not yet passed on

    def rows(self, meters: MeterCodes) -> Iterator[Records]:
        last_type = None
        with text_of(self._source, self._encoding) as text:
            for line, cells in enumerate(csv.reader(text, delimiter=self._delimiter)):
                record_type = cells[0].strip() if cells else ""
                if len(self._days) >= DAYS_AT_ONCE and record_type != _QUALITY:
                    yield self._take_days()
                if not any(map(str.strip, cells)):
                    continue
                try:
                    self._read_record(record_type, cells, line, meters)
                except (ValueError, IndexError) as error:
                    problem = f"the {record_type[:20] or 'unnumbered'} record cannot be read: {error}"
                    raise InputError(f"{self.locate(line)}: {problem}") from None
                last_type = record_type
        if last_type != _FILE_END:
            raise InputError(f"{self.label}: the file has no closing 900 record, so it was cut short")
        if self._days:
            yield self._take_days()

    def locate(self, line: int) -> str:
        return f"{self.label}, line {line + 1}"

    def describe(self) -> dict[str, str]:
        values = f"the streams {', '.join(self._suffixes)}; E is import and B export"
        return {"format": "NEM12", "time": "market time, UTC+10", "values": values, "meters": "by NMI"}

    def _take_days(self) -> Records:
        rows = np.concatenate(self._days)
        self._days = []
        return rows

    def _read_record(self, record_type: str, cells: list[str], line: int, meters: MeterCodes) -> None:
        if record_type == _STREAM:
            self._template = self._template_of(cells, meters)
            self._has_stream = True
        elif record_type == _DAY and self._has_stream:
            if self._template is not None:
                self._days.append(_read_day(cells, self._template, line))
        elif record_type == _QUALITY and self._has_stream:
            if self._template is not None:
                _read_quality(cells, self._days[-1])
        elif record_type == _NEM13_READING:
            raise ValueError("NEM13 has no intervals")
        elif record_type not in (_FILE_HEADER, _TRANSACTION, _FILE_END):
            raise ValueError("it does not belong here")

    def _template_of(self, cells: list[str], meters: MeterCodes) -> Records | None:
        """Return a day of a 200 record's stream, or None if the stream is left out.

        The rows' starts count from midnight, and their value is the unit's size.
        """
        nmi = cells[1].strip()
        suffix = cells[4].strip().upper()
        unit = find_unit(cells[7].upper())
        interval_s = int(cells[8]) * 60
        channel = CHANNELS.get(suffix[:1])
        if channel is None:
            return None
        if not (unit and nmi and interval_s > 0 and HOUR % interval_s == 0):
            raise ValueError("it needs an NMI, a unit of energy or power and an interval that divides an hour")
        if suffix not in self._suffixes:
            self._suffixes.append(suffix)
        starts = np.arange(0, 24 * HOUR, interval_s)
        return new_rows(
            len(starts),
            start=starts,
            value=UNITS[unit],
            meter=meters.of([nmi])[0],
            interval_s=interval_s,
            kind=POWER if is_power(unit) else ENERGY,
            channel=channel,
            series=ord(suffix[-1]) % MOST_SERIES,  # A stream has the same number in every file.
            flags=PART,
        )


def _read_day(cells: list[str], template: Records, line: int) -> Records:
    """Return the rows of a 300 record, whose cells are its type, its date, the values and a quality."""
    quality_at = 2 + len(template)
    quality = cells[quality_at].strip() if quality_at < len(cells) else ""
    if not quality[:1].isalpha():
        raise ValueError(f"it must have {len(template)} values and then a quality")
    midnight = datetime.strptime(cells[1].strip(), "%Y%m%d").replace(tzinfo=MARKET_TIME)
    values = [float(cell.replace(",", ".")) if cell else np.nan for cell in cells[2:quality_at]]

    rows = template.copy()
    rows["line"] = line
    rows["reading"]["start"] += int(midnight.timestamp())
    rows["reading"]["value"] *= values
    _apply_quality(rows, quality)
    return rows


def _read_quality(cells: list[str], day: Records) -> None:
    """Apply a 400 record, whose cells are its type, its first and last interval, counted from 1, and a quality."""
    first = int(cells[1])
    last = int(cells[2])
    _apply_quality(day[first - 1 : last], cells[3])


def _apply_quality(rows: Records, quality: str) -> None:
    letter = quality[:1].upper()
    rows["reading"]["estimated"] = letter in _ESTIMATED
    if letter == _NULL:
        rows["reading"]["value"] = np.nan
