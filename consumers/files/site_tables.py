"""The meters table and a file of weather, in any of the table formats."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from pathlib import Path

import msgspec
import pyarrow as pa
from pydantic import ValidationError

from consumers.files.sources import sources_of
from consumers.files.tables import open_tables
from consumers.reading import Unusable
from consumers.weather import Parsed, WeatherRecord, add_weather, parse
from stream.errors import InputError
from stream.site import Meter, Site

_NUMBERS = {"rating_kw", "multiplier", "temperature_c", "humidity_pct"}


def read_meters(path: Path, encoding: str) -> dict[str, Meter]:
    meters: dict[str, Meter] = {}
    alike: dict[tuple[tuple[str, str], ...], Meter] = {}  # most rows repeat another's, which saves time and memory
    for place, row in _records(path, encoding, "meter_id", Meter.model_fields):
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
            (name,), reason = error.errors()[0]["loc"], error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InputError(f"{place}: {name} is {row[str(name)]!r}: {reason}") from None
        meters[meter_id] = alike[key]
    return meters


def read_weather(path: Path, site: Site, encoding: str) -> None:
    if not site.weather.stations:
        raise InputError(
            f"{path}: no meter has a weather station; pass --weather-station, or list them in --meters-table"
        )
    parsed: list[Parsed] = []
    for place, row in _records(path, encoding, "station", WeatherRecord.__struct_fields__):
        try:
            if row.get("station") in site.weather.stations:
                parsed.append(parse(msgspec.convert(row, WeatherRecord, strict=False), site))
        except (msgspec.ValidationError, Unusable) as error:
            raise InputError(f"{place}: {error.args[-1]}") from None
    if not parsed:
        raise InputError(f"{path}: it has nothing for the stations in use, such as {min(site.weather.stations)!r}")
    add_weather(parsed, site)


def _records(path: Path, encoding: str, key: str, fields: Collection[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row's place, and its filled cells among the known columns."""
    for table in (table for source in sources_of(path) for table in open_tables(source, encoding, key)):
        names, known = ["_".join(name.lower().split()) for name in table.header.names], {key, *fields}
        for name in set(names) - known:
            if close := get_close_matches(name, known - set(names), 1, 0.66):
                raise InputError(f"{table.label}: the column {name!r} would be ignored; did you mean {close[0]!r}?")
        if key not in names:
            raise InputError(f"{table.label}: it needs a column called {key}")
        places, number = [place for place, name in enumerate(names) if name in known], 0
        for arrays in table.batches(places):
            for cells in zip(*(column.cast(pa.string()).fill_null("").to_pylist() for column in arrays), strict=True):
                row = {names[place]: text for place, cell in zip(places, cells, strict=True) if (text := cell.strip())}
                if ";" in table.kind:
                    row |= {name: row[name].replace(",", ".") for name in _NUMBERS & row.keys()}
                if row:
                    yield table.locate(number), row
                number += 1
