"""Green Button (NAESB ESPI) feeds.

A feed is a list of Atom entries, which refer to each other by their addresses. A usage point, which is a meter, has
MeterReadings. Each of those links to a ReadingType, which says what is measured, and has IntervalBlocks of values.
An entry's address starts with its owner's, as in `.../UsagePoint/1/MeterReading/2/IntervalBlock/3`.
"""

from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, iterparse

import numpy as np

from metercast.consumers.files.rows import MeterCodes, new_rows
from metercast.consumers.files.sources import Source
from metercast.consumers.messages.units import UNITS, find_unit, is_power
from metercast.stream.arrays import Records
from metercast.stream.calendar import HOUR
from metercast.stream.errors import InputError
from metercast.stream.readings import EXPORT, IMPORT, MAX_ID_LENGTH, NET

# These are the standard's codes. In most fields 0 means that the feed does not say.
_CHANNEL_BY_FLOW = {"0": IMPORT, "1": IMPORT, "19": EXPORT, "4": NET}
_WATT_HOURS = "72"
_ELECTRICITY = ("0", "1", "2")
_INTERVAL_ENERGY = ("0", "4")
_ESTIMATES = {"7", "8", "9", "10", "12"}  # edited, from a reference day, interpolated, questionable, projected


class _ReadingType(NamedTuple):
    channel: int | None  # None for anything but the electric energy of intervals
    kwh_per_unit: float
    interval_s: int  # 0 if it is not stated


class _Catalogue:
    """A feed's ReadingTypes. They may come after the blocks, so they are read in a pass of their own."""

    def __init__(self, source: Source) -> None:
        self._types: dict[str, _ReadingType] = {}  # by address
        self._links: dict[str, list[str]] = {}  # what each MeterReading links to, by its address
        for entry in _entries(source):
            reading_type = entry.find("{*}content/{*}ReadingType")
            if reading_type is not None:
                self._types[_address(entry, "self")] = _parse_reading_type(reading_type)
            elif entry.find("{*}content/{*}MeterReading") is not None:
                self._links[_address(entry, "self")] = _links(entry, "related")

        self._finest_s: dict[tuple[str, int | None], int] = {}  # by usage point and channel
        for meter_reading in self._links:
            for linked in self._linked_types(meter_reading):
                if linked.interval_s:
                    key = (_usage_point(meter_reading), linked.channel)
                    self._finest_s[key] = min(self._finest_s.get(key, HOUR), linked.interval_s)

    def possible_types(self, meter_reading: str) -> set[_ReadingType]:
        """Return the types that a MeterReading links to, or if it links to none, all of the feed's."""
        return set(self._linked_types(meter_reading) or self._types.values())

    def is_wanted(self, usage_point: str, reading_type: _ReadingType) -> bool:
        """True for electric energy at its finest interval. A feed may tell the same by quarter-hour and by hour."""
        finest_s = self._finest_s.get((usage_point, reading_type.channel), HOUR)
        return reading_type.channel is not None and reading_type.interval_s <= finest_s

    def _linked_types(self, meter_reading: str) -> list[_ReadingType]:
        return [self._types[link] for link in self._links.get(meter_reading, []) if link in self._types]


class GreenButtonReader:
    def __init__(self, source: Source) -> None:
        self.label = str(source)
        self._source = source

    def rows(self, meters: MeterCodes) -> Iterator[Records]:
        has_rows = False
        try:
            for rows in self._blocks(meters):
                if len(rows):
                    has_rows = True
                    yield rows
        except (ValueError, OverflowError) as error:
            raise InputError(f"{self.label}: a number cannot be read: {error}") from None
        if not has_rows:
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
        """Yield the rows of each entry that has wanted values. A row's line is its entry's number."""
        catalogue = _Catalogue(self._source)
        for number, entry in enumerate(_entries(self._source)):
            readings = entry.findall(".//{*}IntervalBlock/{*}IntervalReading")
            if not readings:
                continue
            meter_reading, _, _ = _address(entry, "self", "up").rpartition("/IntervalBlock")
            types = catalogue.possible_types(meter_reading) or _types_stated_in(entry)
            if len(types) != 1:
                raise InputError(f"{self.locate(number)}: nothing says which ReadingType this block has")
            (reading_type,) = types
            usage_point = _usage_point(meter_reading) or self._source.name.stem
            if catalogue.is_wanted(usage_point, reading_type):
                rows = _rows_of(readings, reading_type)
                rows["reading"]["meter"] = meters.of([usage_point])[0]
                rows["line"] = number
                yield rows


def _rows_of(readings: list[Element], reading_type: _ReadingType) -> Records:
    """Return the IntervalReadings whose length divides an hour."""
    stated_s = str(reading_type.interval_s)
    lengths_s = np.array([int(_text(reading, "timePeriod/duration", stated_s)) for reading in readings])
    divides_hour = (lengths_s > 0) & (HOUR % lengths_s.clip(min=1) == 0)
    rows = new_rows(
        len(readings),
        start=[int(_text(reading, "timePeriod/start")) for reading in readings],
        value=[float(_text(reading, "value", "nan")) * reading_type.kwh_per_unit for reading in readings],
        estimated=[_text(reading, "ReadingQuality/quality") in _ESTIMATES for reading in readings],
        interval_s=np.where(divides_hour, lengths_s, 0),
    )
    rows["reading"]["channel"] = reading_type.channel
    usable: Records = rows[divides_hour]
    return usable


def _parse_reading_type(element: Element) -> _ReadingType:
    is_interval_energy = (
        _text(element, "uom") == _WATT_HOURS
        and _text(element, "commodity", "0") in _ELECTRICITY
        and _text(element, "accumulationBehaviour", "0") in _INTERVAL_ENERGY
    )
    return _ReadingType(
        channel=_CHANNEL_BY_FLOW.get(_text(element, "flowDirection", "0")) if is_interval_energy else None,
        kwh_per_unit=10.0 ** int(_text(element, "powerOfTenMultiplier", "0")) / 1000,
        interval_s=int(_text(element, "intervalLength", "0")),
    )


def _types_stated_in(entry: Element) -> set[_ReadingType]:
    """Return the type that a block gives itself, if any. Some feeds have no ReadingType, but a unit and a length."""
    unit = find_unit(entry.findtext(".//{*}unitOfMeasure", ""))
    is_electric = entry.findtext(".//{*}serviceType", "electric").strip().lower().startswith("electric")
    interval_s = int(entry.findtext(".//{*}secondsPerInterval", "0"))
    if unit is None or is_power(unit):
        return set()
    return {_ReadingType(NET if is_electric else None, UNITS[unit], interval_s)}


def _entries(source: Source) -> Iterator[Element]:
    """Yield the feed's entries one at a time, so that memory does not grow with the feed."""
    with source.open() as stream:
        try:
            for _, element in iterparse(stream):
                if element.tag == "entry" or element.tag.endswith("}entry"):
                    yield element
                    element.clear()
        except (ParseError, LookupError) as error:
            raise InputError(f"{source}: not valid XML: {error}") from None


def _links(entry: Element, *relations: str) -> list[str]:
    return [link.get("href", "") for link in entry.findall("{*}link") if link.get("rel") in relations]


def _address(entry: Element, *relations: str) -> str:
    """Return the entry's first link with one of these relations, or an empty text."""
    links = _links(entry, *relations)
    return links[0] if links else ""


def _usage_point(address: str) -> str:
    """Return a meter's id: the part of a MeterReading's address that names its usage point."""
    _, _, resource = address.rpartition("/resource/")
    usage_point, _, _ = resource.partition("/MeterReading")
    return usage_point[-MAX_ID_LENGTH:]


def _text(element: Element, path: str, default: str = "") -> str:
    """Return the text at a path of names, in any namespace."""
    in_any_namespace = "/".join(f"{{*}}{name}" for name in path.split("/"))
    return (element.findtext(in_any_namespace) or default).strip()
