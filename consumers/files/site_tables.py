"""The meters table and a file of weather, in any of the table formats."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from functools import partial
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError

from metercast.consumers.files.sources import sources_of
from metercast.consumers.files.tables.formats import Table, open_tables
from metercast.consumers.files.tables.numbers import find_decimal, tidied, with_points
from metercast.consumers.messages.schema import Unusable
from metercast.consumers.messages.weather import Parsed, WeatherRecord, add_weather, parse
from metercast.consumers.settings import FileSettings
from metercast.stream.errors import InputError
from metercast.stream.site import Meter, Site

_NUMBERS = {"rating_kw", "multiplier", "temperature_c", "humidity_pct"}
_TOTAL = re.compile(r"(grand |sub ?)?(totals?|totaal|totale|sum|summe|gesamt):?", re.IGNORECASE)


def read_meters(path: Path, settings: FileSettings) -> dict[str, Meter]:
    meters: dict[str, Meter] = {}
    alike: dict[tuple[tuple[str, str], ...], Meter] = {}  # most rows repeat another's, which saves time and memory
    for place, row in _records(path, settings, "meter_id", Meter.model_fields):
        if (meter_id := row.pop("meter_id", "")) in meters or not meter_id:
            raise InputError(
                f"{place}: " + (f"the meter {meter_id!r} is listed twice" if meter_id else "meter_id is empty")
            )
        try:
            if (key := tuple(row.items())) not in alike:
                alike[key] = Meter.model_validate(
                    row | {name: row[name].lower() for name in {"role", "kind"} & row.keys()}
                )
        except ValidationError as error:
            (name,) = error.errors()[0]["loc"]
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InputError(f"{place}: {name} is {row[str(name)]!r}: {reason}") from None
        meters[meter_id] = alike[key]
    return meters


def read_weather(path: Path, site: Site, settings: FileSettings) -> None:
    if not site.weather.stations:
        raise InputError(
            f"{path}: no meter has a weather station; pass --weather-station, or list them in --meters-table"
        )
    parsed: list[Parsed] = []
    for place, row in _records(path, settings, "station", WeatherRecord.__struct_fields__):
        try:
            if row.get("station") in site.weather.stations:
                parsed.append(parse(msgspec.convert(row, WeatherRecord, strict=False), site))
        except (msgspec.ValidationError, Unusable) as error:
            raise InputError(f"{place}: {error.args[-1]}") from None
    if not parsed:
        raise InputError(f"{path}: it has nothing for the stations in use, such as {min(site.weather.stations)!r}")
    add_weather(parsed, site)


def _records(
    path: Path, settings: FileSettings, key: str, fields: Collection[str]
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, and its filled cells among the known columns."""
    for table in (table for source in sources_of(path) for table in open_tables(source, settings.encoding, key)):
        names = ["_".join(name.lower().split()) for name in table.header.names]
        known = {key, *fields}
        for name in set(names) - known:
            if close := get_close_matches(name, known - set(names), 1, 0.66):
                raise InputError(f"{table.label}: the column {name!r} would be ignored; did you mean {close[0]!r}?")
        if key not in names:
            raise InputError(f"{table.label}: it needs a column called {key}")
        places = [place for place, name in enumerate(names) if name in known]
        numeric = [place for place in places if names[place] in _NUMBERS]
        decimal = settings.decimal or _decimal(table, numeric)
        for first, texts in _batches(table, places):
            for place in numeric:
                plain = with_points(tidied(texts[place]), decimal)
                texts[place] = pc.if_else(pc.equal(plain, "!"), texts[place], plain)  # what is no number is named later
            for number, cells in enumerate(zip(*(texts[place].to_pylist() for place in places), strict=True), first):
                row = {names[place]: cell for place, cell in zip(places, cells, strict=True) if cell}
                if row and not _TOTAL.fullmatch(row.get(key, "")):
                    yield table.locate(number), row


def _batches(table: Table, places: list[int]) -> Iterator[tuple[int, dict[int, pa.Array]]]:
    """The number of each batch's first row, and its columns as trimmed text."""
    first = 0
    for arrays in table.batches(places):
        texts = (pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null("")) for column in arrays)
        yield first, dict(zip(places, texts, strict=True))
        first += len(arrays[0])


def _decimal(table: Table, places: list[int]) -> str:
    def blame(first: int, index: int, problem: str) -> InputError:
        return InputError(f"{table.locate(first + index)}: {problem}")

    if not places or not table.may_have_decimal_commas(places):
        return "point"
    return find_decimal(
        (table.header.names[place], texts[place], partial(blame, first))
        for first, texts in _batches(table, places)
        for place in places
    )
