"""The settings that one table is read with, which may differ from those given for all.

A Python caller may well pass the same keywords to `read` and to `forecast`. So `read` leaves a *note* of its keywords
on the frame, and none of them is applied to that frame a second time, whatever shape it has been given since.
"""

from collections.abc import Mapping
from typing import Any

from metercast.consumers.files.tables.formats import MemoryTable, Table
from metercast.consumers.messages.units import unit_in
from metercast.consumers.settings import FileSettings
from metercast.stream.errors import InputError
from metercast.stream.site import Meter

NIXTLA_COLUMNS = {"meter_column": "unique_id", "time_column": ("ds",), "value_column": ("y",)}

# What describes a frame from `read`: the values that convert nothing, and its columns.
_PLAIN = {"stamp": "start", "unit": "kWh", "cumulative": False}
_READ_COLUMNS = {"meter_column": "meter_id", "time_column": "timestamp", "value_column": "kwh"}
_MARKS_OF_READ = {*_READ_COLUMNS.values(), "interval_s", "estimated"}
_MARKS_OF_LONG_LAYOUT = {"meter_id", "unique_id", "kwh"}

_LAYOUT_KEYWORDS = (
    *_READ_COLUMNS,
    *("export_column", "channel_column", "export_channel", "import_channel", "wide", "date_order", "decimal"),
)
_DEFAULTS = FileSettings()


def note_of(settings: FileSettings) -> dict[str, Any]:
    """Return the keywords that a conversion has used up, as JSON holds them."""
    note = settings.model_dump(mode="json", include={*_PLAIN, *_LAYOUT_KEYWORDS}, exclude_defaults=True)
    return note | {"timezone": settings.timezone}


def settings_for(table: Table, given: FileSettings, known_meters: Mapping[str, Meter]) -> FileSettings:
    """Return the settings to read a table with. Those that might convert it a second time are refused."""
    if isinstance(table, MemoryTable):
        if table.note:
            given = _without_what_read_did(table, given)
        elif _MARKS_OF_READ.issubset(table.header.names):
            _refuse_conversions(table, given, known_meters)
    return _with_nixtla_columns(table, given)


def states_kinds(known_meters: Mapping[str, Meter]) -> bool:
    """Tell whether the meters table asks for a conversion."""
    return any(meter.kind in ("register", "power") for meter in known_meters.values())


def _conversions_in(settings: FileSettings) -> list[str]:
    return [keyword for keyword, plain in _PLAIN.items() if getattr(settings, keyword) not in (plain, None)]


def _refuse_conversions(table: MemoryTable, given: FileSettings, known_meters: Mapping[str, Meter]) -> None:
    """Refuse to convert a table that seems to be from `read`, but has lost its note."""
    causes = [f"--{keyword}" for keyword in _conversions_in(given)]
    if states_kinds(known_meters):
        causes.append("the `kind` of --meters-table")
    if causes:
        problem = f"it has the columns that `read` gives, so {' and '.join(causes)} may count twice"
        advice = "if it came from `read`, set its `attrs` to those of that frame; if not, rename its column 'kwh'"
        raise InputError(f"{table.label}: {problem}; {advice}")


def _without_what_read_did(table: MemoryTable, given: FileSettings) -> FileSettings:
    settings = given.model_copy(update=_layout_since_read(table, given))
    conversions = _conversions_in(settings)
    for keyword in conversions:
        _check_was_done(table, settings, keyword)
    if "unit" in conversions and _is_back_in_its_unit(table, settings):
        conversions.remove("unit")
    if not conversions:
        return settings
    return settings.model_copy(update={keyword: _PLAIN[keyword] for keyword in conversions})


def _layout_since_read(table: MemoryTable, given: FileSettings) -> dict[str, object]:
    """Return new values for the keywords that `read` was given too, since those describe its input."""
    names = table.header.names
    changes: dict[str, object] = {}
    for keyword in _LAYOUT_KEYWORDS:
        if keyword not in table.note:
            continue
        value = getattr(given, keyword)
        takes_several = isinstance(value, tuple)
        if table.note[keyword] != (list(value) if takes_several else value):
            continue
        column = _READ_COLUMNS.get(keyword)
        if column in names:
            changes[keyword] = (column,) if takes_several else column
        else:
            changes[keyword] = getattr(_DEFAULTS, keyword)
    if _MARKS_OF_LONG_LAYOUT.isdisjoint(names):  # The caller may have made it wide again.
        changes.pop("wide", None)
    return changes


def _check_was_done(table: MemoryTable, settings: FileSettings, keyword: str) -> None:
    """Refuse a conversion unless `read` has made it, on the very columns that are to be read now."""
    asked = f"{keyword}={getattr(settings, keyword)!r}"
    if getattr(settings, keyword) != table.note.get(keyword):
        raise InputError(f"{table.label}: `read` has converted this table without {asked}; pass that to `read` too")
    if keyword == "stamp":
        own_column = "timestamp"
        named = settings.time_column
    else:
        own_column = "kwh"
        named = (*settings.value_column, *settings.export_column)
    added = [name for name in named if name != own_column and name in table.header.names]
    if added and own_column in table.header.names:
        problem = f"`read` has applied {asked} to {own_column!r}, and it may or may not be meant for {added[0]!r}"
        advice = f"make that column match {own_column!r}, and pass {keyword}={_PLAIN[keyword]!r}"
        raise InputError(f"{table.label}: {problem}; {advice}")


def _is_back_in_its_unit(table: MemoryTable, settings: FileSettings) -> bool:
    """Tell whether the caller has replaced `kwh` by a column that is named for the unit of the settings."""
    names = settings.value_column or table.header.names
    return not settings.wide and "kwh" not in names and settings.unit in map(unit_in, names)


def _with_nixtla_columns(table: Table, settings: FileSettings) -> FileSettings:
    """Take `unique_id`, `ds` and `y` for the meter, the stamp and the kWh, unless settings or a unit say otherwise."""
    names = {name.lower() for name in table.header.names}
    if not {"unique_id", "ds", "y"} <= names or "kwh" in names or settings.wide:
        return settings
    defaults = dict(NIXTLA_COLUMNS)
    if "unit" not in names and settings.value_column in ((), ("y",)):
        defaults["unit"] = "kWh"
    return settings.model_copy(update={key: value for key, value in defaults.items() if not getattr(settings, key)})
