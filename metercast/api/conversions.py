"""Keeping the readings that `read` has converted from being converted again.

A caller may well pass the same keywords to `read` and to `forecast`. So `read` notes what it did in the frame's
`attrs`, which pandas keeps through slicing and copying, and the other functions take such a frame as it is.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from metercast.consumers.files.tables.formats import MemoryTable
from metercast.producers.records import READINGS_SCHEMA
from metercast.reporter import Reporter
from metercast.settings import Settings
from metercast.stream.errors import InputError
from metercast.stream.site import Site

NOTE = "metercast"  # the key in `attrs`
PLAIN = {"stamp": ("start",), "unit": (None, "kWh"), "cumulative": (False,)}  # the values that convert nothing
PLAIN_COLUMNS = {"meter_id", "timestamp", "kwh"}


def leave_note(frame: pd.DataFrame, settings: Settings, site: Site) -> None:
    note = {keyword: getattr(settings, keyword) for keyword in (*PLAIN, "timezone")}
    frame.attrs[NOTE] = note | {"had_meters_table": bool(site.meters)}


def note_on(given: object) -> Mapping[str, Any]:
    """Return what `read` noted on a frame, or on the Arrow table that was made of one. It is empty if there is none."""
    attrs: Mapping[Any, Any] = {}
    if isinstance(given, pd.DataFrame | pd.Series):
        attrs = given.attrs
    elif isinstance(given, pa.Table):
        attrs = (given.schema.pandas_metadata or {}).get("attributes") or {}
    note = attrs.get(NOTE)
    return note if isinstance(note, Mapping) else {}


def is_converted(
    table: MemoryTable, note: Mapping[str, Any], settings: Settings, site: Site, reporter: Reporter
) -> bool:
    """Tell whether a table is still as `read` made it. Settings that ask for another conversion are refused."""
    asked = [keyword for keyword, plain in PLAIN.items() if getattr(settings, keyword) not in plain]
    if not note or not PLAIN_COLUMNS.issubset(table.header.names):
        if table.header.names == READINGS_SCHEMA.names and (asked or _states_kinds(site)):
            cause = f"--{asked[0]}" if asked else "the `kind` of --meters-table"
            reporter.warn(
                f"{table.label} has the columns that `read` gives; if it came from there, {cause} counts twice"
            )
        return False
    for keyword in asked:
        if getattr(settings, keyword) != note.get(keyword):
            problem = f"`read` has converted this table without {keyword}={getattr(settings, keyword)!r}"
            advice = "pass that to `read` too, or clear the table's `attrs` to convert it again"
            raise InputError(f"{table.label}: {problem}; {advice}")
    if not note.get("had_meters_table") and _states_kinds(site):
        reporter.warn(f"{table.label} was read without --meters-table, so its `kind` has no effect; pass it to `read`")
    if note.get("timezone") not in (None, "UTC") and settings.timezone is None:
        reporter.warn(f"{table.label} was read in {note['timezone']}, but the calendar is in UTC; pass --timezone")
    return True


def _states_kinds(site: Site) -> bool:
    return any(meter.kind in ("register", "power") for meter in site.meters.values())
