"""Green Button (NAESB ESPI) feeds, and IEC 61968-9 messages that were saved as files."""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, iterparse

import numpy as np

from metercast.consumers.files.rows import MeterCodes, new_rows
from metercast.consumers.files.sources import Source
from metercast.consumers.messages.cim import cim_readings
from metercast.consumers.messages.decoder import MAX_MESSAGE_BYTES, Decoder
from metercast.consumers.messages.schema import Unusable
from metercast.consumers.messages.units import UNITS, find_unit
from metercast.stream.arrays import Records
from metercast.stream.calendar import HOUR
from metercast.stream.errors import InputError
from metercast.stream.readings import EXPORT, IMPORT, MAX_ID_LENGTH, NET
from metercast.stream.settings import StampSettings

_FLOWS = {"0": IMPORT, "1": IMPORT, "19": EXPORT, "4": NET}
_WATT_HOURS = "72"
_DELTAS = "4"
_ESTIMATES = {"7", "8", "9", "10", "12"}  # edited, from a reference day, interpolated, questionable, projected


def _entries(source: Source) -> Iterator[Element]:
    """One at a time, so that memory does not grow with the feed."""
    with source.open() as stream:
        try:
            for _, element in iterparse(stream):
                if element.tag.rpartition("}")[2] == "entry":
                    yield element
                    element.clear()
        except (ParseError, LookupError) as error:
            raise InputError(f"{source}: not valid XML: {error}") from None


def _links(entry: Element, *relations: str) -> list[str]:
    return [link.get("href", "") for link in entry.findall("{*}link") if link.get("rel") in relations]


def _text(element: Element, path: str, default: str = "") -> str:
    return (element.findtext("/".join(f"{{*}}{name}" for name in path.split("/"))) or default).strip()


class _Type(NamedTuple):
    channel: int | None  # None for anything but the electric energy of intervals
    kwh_per_unit: float
    interval_s: int


class GreenButtonReader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.label = str(source)

    def rows(self, meters: MeterCodes) -> Iterator[Records]:
        count = 0
        try:
            for rows in self._blocks(meters):
                count += len(rows)
                yield rows
        except (ValueError, OverflowError) as error:
            raise InputError(f"{self.label}: a number cannot be read: {error}") from None
        if not count:
            raise InputError(f"{self.label}: the feed has no electric energy in intervals of an hour or less")

    def locate(self, line: int) -> str:
        return f"{self.label}, entry {line + 1}"

    def describe(self) -> dict[str, str]:
        return {
            "format": "Green Button",
            "values": "interval blocks in Wh, delivered less received",
            "meters": "by usage point",
        }

    def _blocks(self, meters: MeterCodes) -> Iterator[Records]:
        types, type_links = self._types()
        finest: dict[tuple[str, int], int] = {}  # a feed may tell the same energy by quarter-hour and by hour
        for owner, links in type_links.items():
            for kind in (types[link] for link in links if link in types):
                if kind.channel is not None and kind.interval_s:
                    key = _usage_point(owner), kind.channel
                    finest[key] = min(finest.get(key, HOUR), kind.interval_s)
        for number, entry in enumerate(_entries(self._source)):
            if not (readings := entry.findall(".//{*}IntervalBlock/{*}IntervalReading")):
                continue
            owner = next(iter(_links(entry, "self", "up")), "").rpartition("/IntervalBlock")[0]
            kinds = [types[link] for link in type_links.get(owner, []) if link in types] or list(types.values())
            kinds = kinds or _own_type(entry)
            if len(set(kinds)) != 1:
                raise InputError(f"{self.locate(number)}: nothing says which ReadingType this block has")
            (channel, factor, stated_s) = kinds[0]
            point = _usage_point(owner) or self._source.name.stem
            if channel is None or stated_s > finest.get((point, channel), HOUR):
                continue
            lengths = np.array([int(_text(each, "timePeriod/duration", str(stated_s))) for each in readings])
            is_short = (lengths > 0) & (HOUR % lengths.clip(1) == 0)
            rows = new_rows(
                len(readings),
                start=[int(_text(each, "timePeriod/start")) for each in readings],
                value=[float(_text(each, "value", "nan")) * factor for each in readings],
                estimated=[_text(each, "ReadingQuality/quality") in _ESTIMATES for each in readings],
                interval_s=lengths * is_short,
                meter=meters.of([point])[0],
                channel=channel,
                line=number,
            )
            if is_short.any():
                yield rows[is_short]

    def _types(self) -> tuple[dict[str, _Type], dict[str, list[str]]]:
        """The ReadingTypes by address, and each MeterReading's links. They may come after the blocks."""
        types = {}
        links = {}
        for entry in _entries(self._source):
            address = next(iter(_links(entry, "self")), "")
            if (kind := entry.find("{*}content/{*}ReadingType")) is not None:
                is_energy = _text(kind, "uom") == _WATT_HOURS and _text(kind, "commodity", "1") in ("0", "1", "2")
                is_energy &= _text(kind, "accumulationBehaviour", _DELTAS) in (_DELTAS, "0")
                channel = _FLOWS.get(_text(kind, "flowDirection", "0"))
                factor = 10.0 ** int(_text(kind, "powerOfTenMultiplier", "0")) / 1000
                types[address] = _Type(channel if is_energy else None, factor, int(_text(kind, "intervalLength", "0")))
            elif entry.find("{*}content/{*}MeterReading") is not None:
                links[address] = _links(entry, "related")
        return types, links


def _own_type(entry: Element) -> list[_Type]:
    """Some feeds have no ReadingType, and give a unit and a length in the block."""
    unit = find_unit(entry.findtext(".//{*}unitOfMeasure", "")) or ""
    is_electric = entry.findtext(".//{*}serviceType", "electric").strip().lower().startswith("electric")
    interval_s = int(entry.findtext(".//{*}secondsPerInterval", "0"))
    return [_Type(NET if is_electric else None, UNITS[unit], interval_s)] if unit.endswith("h") else []


def _usage_point(address: str) -> str:
    return address.rpartition("/resource/")[2].partition("/MeterReading")[0][-MAX_ID_LENGTH:]


class CimReader:
    def __init__(self, source: Source, settings: StampSettings) -> None:
        self._source = source
        self._settings = settings
        self.label = str(source)

    def rows(self, meters: MeterCodes) -> Iterator[Records]:
        with self._source.open() as stream:
            content = stream.read(MAX_MESSAGE_BYTES + 1)
        try:
            readings = cim_readings(content, self._settings)
        except Unusable as error:
            raise InputError(f"{self.label}: {error.args[1]}") from None
        rows = new_rows(len(readings))
        rows["reading"] = Decoder(self._settings, check_keys=False).rows(readings)
        rows["reading"]["meter"] = meters.of([str(each.meter_id) for each in readings])
        rows["reading"]["ends_message"] = True
        yield rows

    def locate(self, _: int) -> str:
        return self.label

    def describe(self) -> dict[str, str]:
        return {"format": "IEC 61968-9 MeterReadings"}


def xml_reader(source: Source, settings: StampSettings) -> GreenButtonReader | CimReader:
    with source.open() as stream:
        return CimReader(source, settings) if b"iec.ch/TC57" in stream.read(4096) else GreenButtonReader(source)
