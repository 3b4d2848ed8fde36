"""JSON messages into a batch of readings. A message that cannot be used is set aside whole, with its reason."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from metercast.consumers.messages.schema import ABSENT, Reading, Unusable, seconds_of
from metercast.producers.publisher import Rejection
from metercast.stream.arrays import Floats, Ints, Records
from metercast.stream.calendar import HOUR
from metercast.stream.readings import CHANNELS, ENERGY, KINDS, POWER, READING, Readings
from metercast.stream.settings import StampSettings
from metercast.stream.transport.interface import Messages

MAX_MESSAGE_BYTES = 4 << 20
MAX_READINGS = 50_000  # in one message
MAX_NESTING = 32
NO_KEY = "no_key"

_CHANNEL_CODES = {None: 0} | {name: code for code, name in enumerate(CHANNELS)}
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)


class Decoded(NamedTuple):
    readings: Readings
    sources: Ints  # for each reading, the index of its message
    messages: Messages
    rejections: list[Rejection]


def check_length(value: bytes) -> None:
    if len(value) > MAX_MESSAGE_BYTES:
        raise Unusable("too_large", f"the message has more than {MAX_MESSAGE_BYTES:,} bytes")


def check_size(value: bytes) -> None:
    """Of a JSON message."""
    check_length(value)
    if value.count(b"[") + value.count(b"{") > MAX_NESTING:
        brackets = np.frombuffer(_STRING.sub(b"", value), np.uint8) | 0x20  # which turns [ and ] into { and }
        if ((brackets == ord("{")).astype(int) - (brackets == ord("}"))).cumsum().max(initial=0) > MAX_NESTING:
            raise Unusable("too_large", f"the message is nested more than {MAX_NESTING} deep")


class Decoder:
    """Works on whole columns, and goes message by message only through a batch that has a bad one or an array."""

    def __init__(self, settings: StampSettings, check_keys: bool) -> None:
        self._interval_s = settings.interval_s
        self._check_keys = check_keys
        self._seconds = lru_cache(4096)(partial(seconds_of, zone=settings.stamp_zone))
        self._decode_one = msgspec.json.Decoder(Reading).decode
        self._decode = msgspec.json.Decoder(Reading | list[Reading]).decode

    def decode(self, partition: int, messages: Messages) -> Decoded:
        faults: dict[int, Unusable] = {}
        try:
            readings = self._singles(messages.values)
            sources = np.arange(len(messages.keys))
        except (ValueError, TypeError, Unusable):
            groups = [self._checked(value or b"", index, faults) for index, value in enumerate(messages.values)]
            readings = list(chain.from_iterable(groups))
            sources = np.arange(len(groups)).repeat(list(map(len, groups)))
        rows = self.rows(readings)
        meter_ids = list(map(str, map(attrgetter("meter_id"), readings)))
        if self._check_keys and (wanted := list(map(str.encode, meter_ids))) != messages.keys:
            detail = "the key must be the meter_id, unless topics.check_keys is false"
            for source, key in zip(sources.tolist(), wanted, strict=True):
                if messages.keys[source] != key:
                    faults[source] = Unusable(NO_KEY if messages.keys[source] is None else "wrong_key", detail)
        for source in sources[rows["kind"] == len(KINDS)].tolist():
            faults[source] = Unusable("invalid_field", "the reading has none of `kwh`, `register_kwh` and `kw`")
        for source in sources[rows["interval_s"] < 0].tolist():
            faults[source] = Unusable("invalid_field", "`interval_s` must be a whole number that divides 3600")

        if faults or len(rows) != len(messages.keys):
            order = np.lexsort([rows["start"], sources])
            order = order[~np.isin(sources[order], list(faults))]
            rows = rows[order]
            sources = sources[order]
            meter_ids = list(map(meter_ids.__getitem__, order.tolist()))
        codes = {meter_id: code for code, meter_id in enumerate(dict.fromkeys(meter_ids))}
        rows["meter"] = np.fromiter(map(codes.__getitem__, meter_ids), np.int32, len(rows))
        rows["ends_message"] = np.diff(sources, append=-1) != 0
        rejections = [Rejection.of(partition, messages, index, *faults[index].args) for index in sorted(faults)]
        return Decoded(Readings(list(codes), rows), sources, messages, rejections)

    def _singles(self, values: Sequence[Any]) -> list[Reading]:
        """Raises unless every message is one good reading."""
        if values and max(map(len, values)) > MAX_MESSAGE_BYTES:
            raise ValueError
        joined = b"".join(values)
        if joined.count(b"[") + joined.count(b"{") > len(values):  # some hold more than their own brace
            for value in values:
                check_size(value)
        readings = list(map(self._decode_one, values))
        for stamp in set(map(attrgetter("timestamp"), readings)):
            self._seconds(stamp)
        return readings

    def _checked(self, value: bytes, index: int, faults: dict[int, Unusable]) -> list[Reading]:
        try:
            check_size(value)
            parsed = self._decode(value)
            readings = parsed if isinstance(parsed, list) else [parsed]
            if len(readings) > MAX_READINGS:
                raise Unusable("too_large", f"the message has more than {MAX_READINGS:,} readings")
            if parsed is readings and len({reading.meter_id for reading in readings}) != 1:
                raise Unusable("invalid_field", "an array must hold readings of exactly one meter")
            for reading in readings:
                self._seconds(reading.timestamp)
        except Unusable as error:
            faults[index] = error
        except msgspec.ValidationError as error:
            faults[index] = Unusable("invalid_field", str(error))
        except ValueError as error:
            faults[index] = Unusable("not_json", str(error))
        else:
            return readings
        return []

    def rows(self, readings: list[Reading]) -> Records:
        """A reading without a value gets a kind past the last, and one with a bad interval gets -1 for it."""
        rows = np.zeros(len(readings), READING)
        if not readings:
            return rows
        columns = dict(
            zip(Reading.__struct_fields__, zip(*map(msgspec.structs.astuple, readings), strict=True), strict=True)
        )
        rows["start"] = np.fromiter(map(self._seconds, columns["timestamp"]), np.int64, len(rows))
        values = np.array([_numbers(columns[kind]) for kind in KINDS])
        # The most exact value that is there, else the first null.
        kinds = np.where(np.isfinite(values).any(0), np.isfinite(values).argmax(0), np.isnan(values).argmax(0))
        rows["value"] = values[kinds, np.arange(len(rows))]
        rows["kind"] = np.where(rows["value"] == ABSENT, len(KINDS), kinds)
        stated = _numbers(columns["interval_s"])
        is_wrong = (stated < 1) | (stated % 1 > 0) | (HOUR % stated.clip(1) > 0)
        rows["interval_s"] = np.select([np.isnan(stated), is_wrong], [self._interval_s * (kinds != POWER), -1], stated)
        is_mean = (rows["kind"] == POWER) & (rows["interval_s"] > 0)  # of its interval, and so no sample
        rows["kind"][is_mean] = ENERGY
        rows["value"][is_mean] *= rows["interval_s"][is_mean] / HOUR
        for name in ("temperature_c", "humidity_pct"):
            rows[name] = _numbers(columns[name])
        rows["estimated"] = _numbers(columns["estimated"]) > 0
        if any(columns["channel"]):
            rows["channel"] = list(map(_CHANNEL_CODES.__getitem__, columns["channel"]))
        return rows


def _numbers(column: tuple[float | None, ...]) -> Floats:
    """None becomes NaN. Most optional fields are the same in every message, and that is quick to see."""
    if column.count(column[0]) == len(column):
        return np.full(len(column), np.nan if column[0] is None else column[0], float)
    return np.array(column, float)
