"""JSON messages into a batch of readings. A message that cannot be used is set aside whole, with its reason."""

from collections.abc import Sequence
from datetime import datetime
from math import nan
from operator import itemgetter
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from producers.publisher import Rejection
from stream.arrays import Ints
from stream.calendar import HOUR
from stream.readings import MAX_ID_LENGTH, READING, Readings
from stream.settings import StampSettings
from stream.transport.interface import Message

MAX_MESSAGE_BYTES = 4 << 20
NO_KEY = "no_key"

_NumericId = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Weather = Annotated[float, msgspec.Meta(ge=-1e30, le=1e30)]


class _Reading(msgspec.Struct, gc=False):
    meter_id: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_ID_LENGTH)] | _NumericId
    timestamp: datetime
    kwh: float | None
    interval_s: float | None = None
    temperature_c: _Weather | None = None
    humidity_pct: _Weather | None = None
    estimated: bool | None = None
    channel: str | None = None


class _Unusable(Exception):
    """Carries the reason and its detail."""


class Decoded(NamedTuple):
    readings: Readings
    sources: Ints  # for each reading, the index of its message
    rejections: list[Rejection]


class Decoder:
    def __init__(self, settings: StampSettings, check_keys: bool) -> None:
        self._zone, self._interval_s, self._check_keys = settings.stamp_zone, settings.interval_s, check_keys
        self._decode = msgspec.json.Decoder(_Reading | list[_Reading]).decode

    def decode(self, partition: int, messages: Sequence[Message]) -> Decoded:
        codes: dict[str, int] = {}
        rows: list[tuple[object, ...]] = []
        counts, rejections = [], []
        for message in messages:
            try:
                meter_id, readings = self._parse(message)
                code = codes.get(meter_id, len(codes))
                new_rows = [self._row(reading, code) for reading in readings]
            except _Unusable as error:
                rejections.append(Rejection(partition, message, *error.args))
                counts.append(0)
                continue
            codes[meter_id] = code
            rows += sorted(new_rows, key=itemgetter(0)) if len(new_rows) > 1 else new_rows
            counts.append(len(new_rows))
        batch, sources = np.array(rows, READING), np.repeat(np.arange(len(messages)), counts)
        batch["ends_message"] = np.diff(sources, append=-1) != 0
        return Decoded(Readings(list(codes), batch), sources, rejections)

    def _parse(self, message: Message) -> tuple[str, list[_Reading]]:
        value = message.value or b""
        if len(value) > MAX_MESSAGE_BYTES:
            raise _Unusable("too_large", f"the message has more than {MAX_MESSAGE_BYTES} bytes")
        try:
            parsed = self._decode(value)
        except msgspec.ValidationError as error:
            raise _Unusable("invalid_field", str(error)) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise _Unusable("not_json", str(error)) from None
        readings = parsed if isinstance(parsed, list) else [parsed]
        if parsed is readings and len({reading.meter_id for reading in readings}) != 1:
            raise _Unusable("invalid_field", "an array must hold readings of exactly one meter")
        meter_id = str(readings[0].meter_id)
        if self._check_keys and message.key != meter_id.encode():
            reason = NO_KEY if message.key is None else "wrong_key"
            raise _Unusable(reason, "the key must be the meter_id, unless topics.check_keys is false")
        return meter_id, readings

    def _row(self, reading: _Reading, code: int) -> tuple[object, ...]:
        stamp, interval_s = reading.timestamp, reading.interval_s
        if reading.channel is not None:
            raise _Unusable("invalid_field", "separate channels are not supported; send net energy, export negative")
        if interval_s is None:
            interval_s = self._interval_s
        elif interval_s < 1 or interval_s % 1 or HOUR % interval_s:
            raise _Unusable("invalid_field", "`interval_s` must be a whole number of seconds that divides an hour")
        return (
            round((stamp if stamp.tzinfo else self._localised(stamp)).timestamp()),
            nan if reading.kwh is None else reading.kwh,
            code,
            nan if reading.temperature_c is None else reading.temperature_c,
            nan if reading.humidity_pct is None else reading.humidity_pct,
            interval_s,
            bool(reading.estimated),
            False,
        )

    def _localised(self, stamp: datetime) -> datetime:
        if self._zone is None:
            raise _Unusable("invalid_field", "`timestamp` has no UTC offset; add one, or set timezone")
        local = stamp.replace(tzinfo=self._zone)
        if local.utcoffset() != local.replace(fold=1).utcoffset():
            raise _Unusable("invalid_field", f"`timestamp` is skipped or repeated in {self._zone}; add a UTC offset")
        return local
