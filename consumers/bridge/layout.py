"""A decoded message of any shape as readings, by the paths in the settings."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from consumers.bridge.settings import MessageSettings
from consumers.decoder import MAX_READINGS
from consumers.files.columns import unit_in, words_of
from consumers.reading import Reading, Unusable, seconds_of, stamp_of
from consumers.settings import UNITS, FileSettings, find_unit
from stream.errors import InputError
from stream.readings import KINDS
from stream.site import Meter

_ABSENT: Any = object()
_FIELDS = dict(zip(("energy", "register", "power"), KINDS, strict=True))


class Layout:
    def __init__(self, paths: MessageSettings, settings: FileSettings, meters: Mapping[str, Meter]) -> None:
        self._paths, self._settings, self._meters = paths, settings, meters
        self._units = {
            path: settings.unit or unit_in(words_of(path.rpartition(".")[2])) for path in paths.value + paths.export
        }
        if not paths.unit and (unknown := [path for path, unit in self._units.items() if not unit]):
            raise InputError(f"message.value: the name {unknown[0]!r} gives no unit; pass --unit")
        if not paths.value and (paths.export or settings.unit or settings.cumulative):
            raise InputError("message.value must name the field that --unit, --cumulative or message.export go with")
        if paths.quality and not (paths.good or paths.invalid):
            raise InputError("message.quality needs message.good or message.invalid, to say what its values mean")

    def readings(self, message: object, key: bytes | None, topic: str) -> list[Reading]:
        outside = {"@key": key and key.decode(errors="replace"), "@topic": topic.split("/"), "@received": time.time()}
        items = _at(self._paths.readings, message) if self._paths.readings else message
        items = items if isinstance(items, list) or self._paths.readings else [items]
        if not isinstance(items, list) or not 0 < len(items) <= MAX_READINGS:
            raise Unusable("invalid_field", f"the message has no list of 1 to {MAX_READINGS:,} readings")
        try:
            return [reading for item in items for reading in self._of((outside, item, message))]
        except (ValueError, TypeError, OverflowError, OSError) as error:
            raise Unusable("invalid_field", str(error)) from None

    def _of(self, scopes: tuple[object, ...]) -> Iterator[Reading]:
        paths = self._paths

        def optional(path: str | None) -> Any:
            return None if not path or (found := _at(path, *scopes)) is _ABSENT else found

        def required(path: str) -> Any:
            if (found := _at(path, *scopes)) is _ABSENT:
                raise ValueError(f"the message has no `{path}`")
            return found

        meter_id, stated_s = required(paths.meter_id), optional(paths.interval_s)
        quality = _word(required(paths.quality)) if paths.quality else ""
        is_invalid = quality in map(_word, paths.invalid)
        is_estimate = optional("estimated") or (bool(paths.good) and quality not in map(_word, paths.good))
        channel = optional(paths.channel)
        if paths.export_channels:
            channel = "export" if _word(required(paths.channel)) in map(_word, paths.export_channels) else "import"
        multiplier = (
            1.0 if paths.multiplier is None else _number(_constant(paths.multiplier) or required(paths.multiplier))
        )

        if paths.value:
            groups = {"import": paths.value, "export": paths.export} if paths.export else {channel: paths.value}
            values = {
                name: [(required(path), self._unit(path, optional)) for path in some] for name, some in groups.items()
            }
            field = self._field(str(meter_id), {unit for some in values.values() for _, unit in some})
            totals = {name: sum(_number(value) * UNITS[unit] for value, unit in some) for name, some in values.items()}
        else:
            present = sorted(
                (name for name in KINDS if _at(name, *scopes) is not _ABSENT), key=lambda name: optional(name) is None
            )
            if not present:
                raise ValueError("the message has none of `kwh`, `register_kwh` and `kw`; set message.value")
            field, totals = present[0], {channel: _number(optional(present[0]))}
        if paths.export and field != "register_kwh":  # netted here, they need no log in the engine
            totals = {None: totals["import"] - abs(totals["export"])}

        interval_s = (
            _number(stated_s)
            if stated_s is not None
            else self._settings.interval_s * (field != "kw" or self._settings.stamp == "end")
        )
        seconds = self._seconds(required(paths.timestamp))
        if self._settings.stamp == "end" and field != "register_kwh":
            if not interval_s:
                raise ValueError("a stamp that ends its interval needs the interval's length; pass --interval")
            seconds -= interval_s
        shared = {
            "meter_id": meter_id,
            "timestamp": stamp_of(seconds),
            "interval_s": interval_s or None,
            "temperature_c": optional(paths.temperature_c),
            "humidity_pct": optional(paths.humidity_pct),
            "estimated": is_estimate or None,
        }
        for name, total in totals.items():
            value = (
                float(f"{total * multiplier:.15g}") if math.isfinite(total * multiplier) and not is_invalid else None
            )
            yield msgspec.convert(shared | {field: value, "channel": name and _word(name)}, Reading, strict=False)

    def _unit(self, path: str, optional: Any) -> str:
        if not (unit := find_unit(str(optional(self._paths.unit))) if self._paths.unit else self._units[path]):
            raise ValueError(f"`{self._paths.unit}` is not one of {', '.join(UNITS)}")
        return unit

    def _field(self, meter_id: str, units: set[str]) -> str:
        if len(are_power := {unit.endswith("W") for unit in units}) > 1:
            raise ValueError("the values mix energy and power")
        if meter_id in self._meters and (kind := self._meters[meter_id].kind):
            return _FIELDS[kind]
        return "kw" if are_power.pop() else "register_kwh" if self._settings.cumulative else "kwh"

    def _seconds(self, stamp: Any) -> float:
        """An epoch's unit shows in its size, since a stamp lies between 1971 and 2099."""
        text = stamp.isoformat() if isinstance(stamp, datetime) else str(stamp)
        if (number := _constant(text)) is None:
            with suppress(ValueError):
                text = datetime.fromisoformat(text).isoformat()
            return seconds_of(text, self._settings.stamp_zone)
        return number / 1000 ** sum(number >= limit for limit in (1e10, 1e13, 1e16))  # type: ignore[no-any-return]


def _at(path: str, *scopes: Any) -> Any:
    """In the first scope that has it. A name may itself hold dots, as an OBIS code does."""
    for scope in scopes:
        if isinstance(scope, dict) and path in scope:
            return scope[path]
        head, _, rest = path.partition(".")
        if isinstance(scope, list) and head.lstrip("-").isdigit() and -len(scope) <= int(head) < len(scope):
            found = _at(rest, scope[int(head)]) if rest else scope[int(head)]
        else:
            found = _at(rest, scope[head]) if isinstance(scope, dict) and rest and head in scope else _ABSENT
        if found is not _ABSENT:
            return found
    return scopes[-1] if path == "." else _ABSENT


def _constant(text: str) -> float | None:
    with suppress(ValueError):
        return float(text)
    return None


def _number(value: Any) -> float:
    if isinstance(value, bool):
        raise ValueError("a value is true or false, not a number")
    return math.nan if value is None else float(value)


def _word(value: object) -> str:
    return str(value).lower()
