"""IEC 61968-9 MeterReadings messages. A ReadingType is 18 codes, which say what each value is."""

from collections.abc import Iterator
from math import isfinite
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

import msgspec

from metercast.consumers.messages.decoder import MAX_MESSAGE_BYTES
from metercast.consumers.messages.schema import Reading, Unusable, seconds_of, stamp_of
from metercast.stream.calendar import HOUR
from metercast.stream.settings import StampSettings

_MINUTES = {1: 10, 2: 15, 3: 1, 5: 30, 6: 5, 7: 60, 10: 2, 14: 3, 31: 20}  # by measuringPeriod
_CHANNELS = {0: "net", 1: "import", 19: "export", 4: "net"}  # by flowDirection
_DELTA, _TOTALS, _WH, _W = 4, (1, 3, 9), 72, 38  # accumulations and units
_WHOLE_METER = (0, 224, 225, 768, 769)  # phases: none, ABC, ABCN, and both legs of a split phase
_ESTIMATED, _MISSING = ["8"], ["5", "259"]  # a quality code's category, and its index, which follow its system


class _Type(NamedTuple):
    field: str
    channel: str
    factor: float
    interval_s: int | None


def cim_readings(content: bytes, settings: StampSettings) -> list[Reading]:
    """Active energy and power. Other quantities, single phases, time-of-use shares and daily sums are left out."""
    if len(content) > MAX_MESSAGE_BYTES:
        raise Unusable("too_large", f"the message has more than {MAX_MESSAGE_BYTES:,} bytes")
    try:
        root = fromstring(content)
        readings = [reading for meter in root.iterfind(".//{*}MeterReading") for reading in _of_meter(meter, settings)]
    except (ParseError, LookupError) as error:
        raise Unusable("not_xml", f"not valid XML: {error}") from None
    except (ValueError, OverflowError) as error:
        raise Unusable("invalid_field", str(error)) from None
    if not readings:
        raise Unusable("invalid_field", "the message has no reading of active energy or power")
    return readings


def _of_meter(meter: Element, settings: StampSettings) -> Iterator[Reading]:
    paths = [f"{{*}}{owner}/{name}" for owner in ("Meter", "UsagePoint") for name in ("{*}mRID", "{*}Names/{*}name")]
    meter_id = next(filter(None, map(meter.findtext, paths)), "").strip()
    blocks = [(block, block.findall("{*}IntervalReadings")) for block in meter.findall("{*}IntervalBlocks")]
    for owner, elements in blocks + [(single, [single]) for single in meter.findall("{*}Readings")]:
        reference = owner.find("{*}ReadingType")
        if kind := _type_of("" if reference is None else reference.get("ref", "")):
            readings = (_reading(meter_id, element, kind, settings) for element in elements)
            yield from (reading for reading in readings if (reading.interval_s or 0) <= HOUR)


def _type_of(code: str) -> _Type | None:
    if len(codes := code.split(".")) != 18:
        raise ValueError(f"the ReadingType {code[:80]!r} does not have 18 parts")
    macro, aggregate, period, accumulation, flow, commodity, *_, tou, peak, tier, phases, exponent, unit, _ = map(
        int, codes
    )
    if aggregate or tou or peak or tier or commodity > 2 or phases not in _WHOLE_METER or flow not in _CHANNELS:
        return None
    field = (
        "kw" if unit == _W else "kwh" if accumulation == _DELTA else "register_kwh" if accumulation in _TOTALS else ""
    )
    if field != "register_kwh" and (macro or (period and period not in _MINUTES and field == "kwh")):
        return None  # a day's or a bill's energy, which is no interval's
    interval_s = 60 * _MINUTES[period] if period in _MINUTES and field == "kwh" else None
    return _Type(field, _CHANNELS[flow], 10.0**exponent / 1000, interval_s) if field and unit in (_W, _WH) else None


def _reading(meter_id: str, element: Element, kind: _Type, settings: StampSettings) -> Reading:
    def seconds(path: str) -> int | None:
        return seconds_of(text.strip(), settings.stamp_zone) if (text := element.findtext(path)) else None

    start = seconds("{*}timePeriod/{*}start")
    end = seconds("{*}timePeriod/{*}end") or seconds("{*}timeStamp")
    if end is None:
        raise ValueError("a reading has no timeStamp")
    interval_s = (end - start if start else kind.interval_s or settings.interval_s) if kind.field == "kwh" else None
    if kind.field == "kwh" and not interval_s:
        raise ValueError("an interval's length is given neither by its ReadingType nor by the interval setting")
    value = float(element.findtext("{*}value") or "nan") * kind.factor
    qualities = [quality.get("ref", "") for quality in element.iterfind("{*}ReadingQualities/{*}ReadingQualityType")]
    marks = [quality.split(".")[1:] for quality in qualities]
    is_estimate = any(mark[:1] == _ESTIMATED for mark in marks)
    fields = {
        "meter_id": meter_id,
        "timestamp": stamp_of(end - (interval_s or 0)),  # the standard stamps an interval at its end
        kind.field: value if isfinite(value) and (is_estimate or _MISSING not in marks) else None,
        "interval_s": interval_s,
        "channel": kind.channel,
        "estimated": is_estimate or None,
    }
    return msgspec.convert(fields, Reading)
