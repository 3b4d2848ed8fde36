"""What `read` and `forecast` note in a frame's `attrs`, for the functions that are given the frame later.

pandas keeps `attrs` through slicing and reshaping, and writes them to Arrow and Parquet as JSON.
"""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from metercast.consumers.files.table_settings import note_of, states_kinds
from metercast.consumers.files.tables.formats import MemoryTable
from metercast.reporter import Reporter
from metercast.settings import Settings
from metercast.stream.site import Site

READINGS_KEY = "metercast"
MULTIPLIERS_KEY = "metercast_multipliers"


def attrs_of_readings(settings: Settings, site: Site) -> dict[str, Any]:
    return {READINGS_KEY: note_of(settings) | {"had_meters_table": bool(site.meters)}}


def attrs_of_forecasts(site: Site) -> dict[str, str]:
    """Note the multipliers as one text, since pandas would copy a dict of them in every operation."""
    multipliers = {meter_id: meter.multiplier for meter_id, meter in site.meters.items() if meter.multiplier != 1}
    return {MULTIPLIERS_KEY: json.dumps(multipliers)} if multipliers else {}


def note_on(given: object) -> Mapping[str, Any]:
    """Return what `read` noted on a table. It is empty if there is none."""
    note = _attrs_on(given).get(READINGS_KEY)
    return note if isinstance(note, Mapping) else {}


def multipliers_on(forecasts: object) -> Mapping[str, float]:
    """Return the multipliers that forecasts were made with, as far as they are noted."""
    multipliers: dict[str, float] = json.loads(_attrs_on(forecasts).get(MULTIPLIERS_KEY, "{}"))
    return multipliers


def _attrs_on(given: object) -> Mapping[Any, Any]:
    if isinstance(given, pd.DataFrame | pd.Series):
        return given.attrs
    if isinstance(given, pa.Table):
        return (given.schema.pandas_metadata or {}).get("attributes") or {}
    return {}


def warn_of_other_keywords(table: MemoryTable, settings: Settings, site: Site, reporter: Reporter) -> None:
    """Point out a meters table that `read` was not given, and a zone that only `read` was given."""
    note = table.note
    if note and not note.get("had_meters_table") and states_kinds(site.meters):
        reporter.warn(f"{table.label} was read without --meters-table, so its `kind` has no effect; pass it to `read`")
    if note.get("timezone") not in (None, "UTC") and settings.timezone is None:
        reporter.warn(f"{table.label} was read in {note['timezone']}, but the calendar is in UTC; pass --timezone")
