"""IEC 61968-9 MeterReadings messages. A ReadingType is 18 codes, which say what each value is."""

from collections.abc import Iterator
from math import isfinite
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

import msgspec

from metercast.consumers.messages.limits import check_length
from metercast.consumers.messages.schema import Reading, Unusable, seconds_of, stamp_of
from metercast.stream.calendar import HOUR
from metercast.stream.settings import StampSettings

# These are the standard's codes.
_MINUTES_BY_PERIOD = {1: 10, 2: 15, 3: 1, 5: 30, 6: 5, 7: 60, 10: 2, 14: 3, 31: 20}
_CHANNEL_BY_FLOW = {0: "net", 1: "import", 19: "export", 4: "net"}
_INTERVAL_ENERGY = 4  # an accumulation
_REGISTER_TOTALS = (1, 3, 9)  # accumulations
_WATTS = 38
_WATT_HOURS = 72
_LAST_ELECTRIC_COMMODITY = 2
_WHOLE_METER = (0, 224, 225, 768, 769)  # phases: none, ABC, ABCN, and both legs of a split phase
# A quality is written system.category.index.
_ESTIMATED_CATEGORY = "8"
_MISSING_CATEGORY_AND_INDEX = "5.259"

_METER_ID_PATHS = (
    "{*}Meter/{*}mRID",
    "{*}Meter/{*}Names/{*}name",
    "{*}UsagePoint/{*}mRID",
    "{*}UsagePoint/{*}Names/{*}name",
)


class _ReadingType(NamedTuple):
    """The 18 codes, in their order. A code of 0 means that it does not apply."""

    macro_period: int  # such as a day or a billing period
    aggregate: int  # such as a maximum
    measuring_period: int
    accumulation: int
    flow_direction: int
    commodity: int
    measurement_kind: int
    interharmonic_numerator: int
    interharmonic_denominator: int
    argument_numerator: int
    argument_denominator: int
    time_of_use: int
    critical_peak: int
    consumption_tier: int
    phases: int
    power_of_ten: int
    unit: int
    currency: int


class _Quantity(NamedTuple):
    """What the values of a ReadingType become."""

    field: str  # `kwh`, `register_kwh` or `kw`
    channel: str
    factor: float  # to kWh or kW
    interval_s: int | None


def cim_readings(content: bytes, settings: StampSettings) -> list[Reading]:
    """Return a message's active energy and power, or raise Unusable.

    Other quantities, single phases, time-of-use shares and daily sums are left out.
    """
    check_length(content)
    readings: list[Reading] = []
    try:
        for meter in fromstring(content).iterfind(".//{*}MeterReading"):
            readings += _readings_of_meter(meter, settings)
    except (ParseError, LookupError) as error:
        raise Unusable("not_xml", f"not valid XML: {error}") from None
    except (ValueError, OverflowError) as error:
        raise Unusable("invalid_field", str(error)) from None
    if not readings:
        raise Unusable("invalid_field", "the message has no reading of active energy or power")
    return readings


def _readings_of_meter(meter: Element, settings: StampSettings) -> Iterator[Reading]:
    meter_id = _meter_id(meter)
    # A block has one ReadingType for all its readings. A reading that stands alone has its own.
    blocks = [(block, block.findall("{*}IntervalReadings")) for block in meter.findall("{*}IntervalBlocks")]
    singles = [(single, [single]) for single in meter.findall("{*}Readings")]
    for owner, elements in blocks + singles:
        quantity = _quantity_of(_reading_type_of(owner))
        if quantity is None:
            continue
        for element in elements:
            reading = _parse_reading(meter_id, element, quantity, settings)
            if reading.interval_s is None or reading.interval_s <= HOUR:
                yield reading


def _meter_id(meter: Element) -> str:
    for path in _METER_ID_PATHS:
        if text := meter.findtext(path):
            return text.strip()
    return ""


def _reading_type_of(owner: Element) -> _ReadingType:
    element = owner.find("{*}ReadingType")
    reference = "" if element is None else element.get("ref", "")
    codes = reference.split(".")
    if len(codes) != len(_ReadingType._fields):
        raise ValueError(f"the ReadingType {reference[:80]!r} does not have 18 parts")
    return _ReadingType._make(map(int, codes))


def _quantity_of(codes: _ReadingType) -> _Quantity | None:
    """Return what a ReadingType's values become, or None if they are left out."""
    is_share = codes.time_of_use or codes.critical_peak or codes.consumption_tier or codes.phases not in _WHOLE_METER
    is_electric = codes.commodity <= _LAST_ELECTRIC_COMMODITY
    channel = _CHANNEL_BY_FLOW.get(codes.flow_direction)
    field = _field_of(codes)
    if codes.aggregate or is_share or not is_electric or channel is None or field is None:
        return None

    # The energy or power of a day or of a bill is no interval's.
    if codes.macro_period and field != "register_kwh":
        return None
    interval_s = None
    if field == "kwh" and codes.measuring_period:
        if codes.measuring_period not in _MINUTES_BY_PERIOD:
            return None
        interval_s = 60 * _MINUTES_BY_PERIOD[codes.measuring_period]
    return _Quantity(field, channel, 10.0**codes.power_of_ten / 1000, interval_s)


def _field_of(codes: _ReadingType) -> str | None:
    if codes.unit == _WATTS:
        return "kw"
    if codes.unit == _WATT_HOURS and codes.accumulation == _INTERVAL_ENERGY:
        return "kwh"
    if codes.unit == _WATT_HOURS and codes.accumulation in _REGISTER_TOTALS:
        return "register_kwh"
    return None


def _parse_reading(meter_id: str, element: Element, quantity: _Quantity, settings: StampSettings) -> Reading:
    start, interval_s = _start_and_interval(element, quantity, settings)
    value = float(element.findtext("{*}value") or "nan") * quantity.factor
    qualities = _qualities(element)
    is_estimated = any(quality.partition(".")[0] == _ESTIMATED_CATEGORY for quality in qualities)
    is_missing = not isfinite(value) or (_MISSING_CATEGORY_AND_INDEX in qualities and not is_estimated)
    fields = {
        "meter_id": meter_id,
        "timestamp": stamp_of(start),
        quantity.field: None if is_missing else value,
        "interval_s": interval_s,
        "channel": quantity.channel,
        "estimated": True if is_estimated else None,
    }
    return msgspec.convert(fields, Reading)


def _start_and_interval(element: Element, quantity: _Quantity, settings: StampSettings) -> tuple[int, int | None]:
    """Return when a reading starts, and its length. A total or a power has a moment, and no length."""

    def seconds_at(path: str) -> int | None:
        text = element.findtext(path)
        return seconds_of(text.strip(), settings.stamp_zone) if text else None

    start = seconds_at("{*}timePeriod/{*}start")
    end = seconds_at("{*}timePeriod/{*}end") or seconds_at("{*}timeStamp")  # the standard stamps an interval's end
    if end is None:
        raise ValueError("a reading has no timeStamp")
    if quantity.field != "kwh":
        return end, None
    interval_s = end - start if start else (quantity.interval_s or settings.interval_s)
    if not interval_s:
        raise ValueError("an interval's length is given neither by its ReadingType nor by the interval setting")
    return end - interval_s, interval_s


def _qualities(element: Element) -> list[str]:
    """Return a reading's qualities as category.index, without their system."""
    types = element.iterfind("{*}ReadingQualities/{*}ReadingQualityType")
    return [quality.get("ref", "").partition(".")[2] for quality in types]
