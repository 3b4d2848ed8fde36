"""How to read a file of readings, and how much to take in."""

import codecs
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from stream.settings import Duration, Section, StampSettings

# kWh per unit; for a power, per unit held for an hour.
UNITS = {"Wh": 1e-3, "kWh": 1.0, "MWh": 1e3, "W": 1e-3, "kW": 1.0, "MW": 1e3}


def find_unit(word: str) -> str | None:
    return next((unit for unit in UNITS if unit.lower() == word.strip().lower()), None)


def _known_unit(word: str) -> str:
    if (unit := find_unit(word)) is None:
        raise ValueError(f"choose from {', '.join(UNITS)}")
    return unit


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("not an encoding, such as utf-8, latin-1 or utf-16") from None


Columns = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class FileSettings(StampSettings):
    unit: Annotated[str, AfterValidator(_known_unit)] | None = Field(
        None, description="`Wh`, `kWh`, `MWh`, or the mean power in `W`, `kW`, `MW`; else taken from the column's name"
    )
    stamp: Literal["start", "end"] = Field("start", description="Whether a file's stamps `start` or `end` an interval")
    cumulative: bool = Field(False, description="The values are a register's totals")
    time_column: Columns = Field((), description="Column of the stamps; repeat it for a date and a time")
    value_column: Columns = Field((), description="Column of the values; repeat it to add several up")
    export_column: Columns = Field((), description="Column of exported energy, which is subtracted; repeatable")
    meter_column: str | None = Field(None, description="Column of the meter ids; a file without one is one meter")
    wide: bool = Field(False, description="Each column of numbers is a meter")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="`dmy`, `mdy` or `ymd`; else the only one that fits the file"
    )
    decimal: Literal["point", "comma"] | None = Field(None, description="`point` or `comma`; else the one that fits")
    encoding: Annotated[str, AfterValidator(_known_encoding)] = Field("utf-8", description="Of a text file")


class LimitSettings(Section):
    meters: int = Field(2_000_000, ge=1, description="Most meters in one worker or file; more are refused")
    idle_for: Duration = Field(
        timedelta(days=90), ge=timedelta(days=1), description="A meter that sends nothing for this long is forgotten"
    )
