"""How to read a file of readings, and how much to take in."""

import codecs
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from metercast.consumers.messages.units import UNITS, find_unit
from metercast.stream.settings import Duration, Section, StampSettings


def _known_unit(word: str) -> str:
    unit = word if word in UNITS else find_unit(word)
    if unit is None:
        raise ValueError(f"choose from {', '.join(UNITS)}")
    return unit


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)  # This refuses a codec that is not for text, such as base64.
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError("not an encoding, such as utf-8, latin-1 or utf-16") from None


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list)]  # a setting that takes one text or several


class FileSettings(StampSettings):
    """What a file does not show by itself. The bridge uses `unit`, `stamp` and `cumulative` for messages too."""

    unit: Annotated[str, AfterValidator(_known_unit)] | None = Field(
        None, description="`mWh`, `Wh`, `kWh`, `MWh`, or a mean power: `mW`, `W`, `kW`, `MW`; else as the data says"
    )
    stamp: Literal["start", "end"] = Field("start", description="Whether a file's stamps `start` or `end` an interval")
    cumulative: bool = Field(False, description="The values are a register's totals")
    time_column: Texts = Field((), description="Column of the stamps; repeat it for a date and a time")
    value_column: Texts = Field((), description="Column of the values; repeat it to add several up")
    export_column: Texts = Field((), description="Column of exported energy to subtract, or `none`; repeatable")
    meter_column: str | None = Field(None, description="Column of the meter ids, `@sheet`, or `none` for one meter")
    channel_column: str | None = Field(None, description="Column that tells rows of import from rows of export")
    export_channel: Texts = Field((), description="Its label for export, or the label's first words; repeatable")
    import_channel: Texts = Field((), description="Its labels for import, to add up; else any but reactive energy")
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
