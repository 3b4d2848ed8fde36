"""NEM12, the Australian market's interval data. It is read line by line, so that a bad record can be named."""

import csv
import re
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

import numpy as np

from metercast.consumers.files.rows import MeterCodes, new_rows
from metercast.consumers.files.sources import Source
from metercast.consumers.files.tables.formats import text_of
from metercast.consumers.messages.units import UNITS, find_unit
from metercast.stream.arrays import Records
from metercast.stream.calendar import HOUR
from metercast.stream.errors import InputError
from metercast.stream.readings import ENERGY, EXPORT, IMPORT, POWER

MARKET_TIME = timezone(timedelta(hours=10))  # all year, in every state
CHANNELS = {"E": IMPORT, "B": EXPORT}  # by the first letter of a stream's suffix; the others are not active energy
DAYS_AT_ONCE = 2000


def nem12_delimiter(source: Source, encoding: str) -> str | None:
    """None for any other file. A spreadsheet may have saved it with semicolons or tabs."""
    with text_of(source, encoding) as text:
        match = re.match(r'\s*(?:"?100"?([,;\t])"?NEM1[23]|200([,;\t])\w+\2.*\n300\2)', text.read(1000), re.IGNORECASE)
    return match[1] or match[2] if match else None


class Nem12Reader:
    def __init__(self, source: Source, encoding: str, delimiter: str) -> None:
        self._source = source
        self._encoding = encoding
        self._delimiter = delimiter
        self.label = str(source)
        self._suffixes: dict[str, int] = {}

    def rows(self, meters: MeterCodes) -> Iterator[Records]:
        days: list[Records] = []
        stream = None
        is_complete = False
        with text_of(self._source, self._encoding) as text:
            for line, cells in enumerate(csv.reader(text, delimiter=self._delimiter)):
                kind = cells[0].strip() if cells else ""
                if kind != "400" and len(days) >= DAYS_AT_ONCE:
                    yield np.concatenate(days)
                    days = []
                try:
                    if kind == "200":
                        stream = self._stream(cells, meters)
                    elif kind == "300" and stream is not None and len(stream):
                        days.append(_day(cells, stream, line))
                    elif kind == "400" and stream is not None and len(stream):
                        _qualify(days[-1][int(cells[1]) - 1 : int(cells[2])], cells[3])
                    elif kind not in ("", "100", "500", "900") and (stream is None or kind not in ("300", "400")):
                        raise ValueError("NEM13 has no intervals" if kind == "250" else "it does not belong here")
                except (ValueError, IndexError) as error:
                    raise InputError(f"{self.locate(line)}: the {kind[:20]} record cannot be read: {error}") from None
                is_complete = kind == "900" if kind else is_complete
        if not is_complete:
            raise InputError(f"{self.label}: the file has no closing 900 record, so it was cut short")
        if days:
            yield np.concatenate(days)

    def locate(self, line: int) -> str:
        return f"{self.label}, line {line + 1}"

    def describe(self) -> dict[str, str]:
        values = f"the streams {', '.join(self._suffixes)}; E is import and B export"
        return {"format": "NEM12", "time": "market time, UTC+10", "values": values, "meters": "by NMI"}

    def _stream(self, cells: list[str], meters: MeterCodes) -> Records:
        """A day's rows from midnight, with the unit's factor as their value. None for a stream that is not used."""
        nmi = cells[1].strip()
        suffix = cells[4].strip().upper()
        unit = find_unit(cells[7].upper())
        interval_s = int(cells[8]) * 60
        if suffix[:1] not in CHANNELS:
            return new_rows(0)
        if not (unit and nmi and interval_s > 0 and HOUR % interval_s == 0):
            raise ValueError("it needs an NMI, a unit of energy or power and an interval that divides an hour")
        return new_rows(
            24 * HOUR // interval_s,
            start=np.arange(0, 24 * HOUR, interval_s),
            value=UNITS[unit],
            meter=meters.of([nmi])[0],
            interval_s=interval_s,
            kind=POWER if unit.endswith("W") else ENERGY,
            channel=CHANNELS[suffix[0]],
            series=self._suffixes.setdefault(suffix, len(self._suffixes)),
        )


def _day(cells: list[str], stream: Records, line: int) -> Records:
    rows = stream.copy()
    quality = cells[2 + len(stream)].strip() if len(cells) > 2 + len(stream) else ""
    if not quality[:1].isalpha():
        raise ValueError(f"it must have {len(stream)} values and then a quality")
    rows["line"] = line
    rows["reading"]["start"] += int(
        datetime.strptime(cells[1].strip(), "%Y%m%d").replace(tzinfo=MARKET_TIME).timestamp()
    )
    rows["reading"]["value"] *= [float(cell.replace(",", ".") or "nan") for cell in cells[2 : 2 + len(stream)]]
    _qualify(rows, quality)
    return rows


def _qualify(rows: Records, quality: str) -> None:
    """A is actual, N is null, and V leaves it to the 400 records. Estimates and substitutes are E, S and F."""
    rows["reading"]["estimated"] = quality[:1].upper() in "ESF"
    if quality[:1].upper() == "N":
        rows["reading"]["value"] = np.nan
