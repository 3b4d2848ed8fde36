"""Finding a table's header among title rows, from its first rows as text."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from metercast.consumers.files.tables.numbers import looks_like_number
from metercast.consumers.files.tables.stamps import looks_like_date
from metercast.consumers.messages.units import find_unit

SAMPLE_ROWS = 300
_COLUMNS_SEARCHED = 20  # for a date, from the left
_OTHER_UNIT = re.compile(r"[\[(].*[\])]|[%°$€£]\w?")  # anything in brackets, or a sign such as % or °C

Row = Sequence[str]


class Header(NamedTuple):
    """A table's column names, and where they stand. Lines are counted from 0."""

    names: list[str]
    line: int | None  # None in a table without a header, whose columns are then numbered
    first_line: int  # where the data starts


def filled(row: Row) -> int:
    """Count the row's cells that are not empty."""
    return sum(map(bool, row))


def dated_rows(rows: Sequence[Row]) -> int:
    """Count the rows that have a date and something else, which is how a table of readings shows its separator."""
    return sum(filled(row) > 1 and any(map(looks_like_date, row[:_COLUMNS_SEARCHED])) for row in rows)


def find_header(rows: Sequence[Row], known_name: str | None) -> Header:
    """Find the header among a table's first rows, whose cells are trimmed and not all blank.

    `known_name` is the name of some column, if one is known.
    """
    dated = _lines_with_date(rows)
    named = lines_with_name(rows, known_name)
    if not dated or (named and named[0] > dated[-1]):  # any dates are in the titles
        line = named[0] if named else next(line for line, row in enumerate(rows) if filled(row))
        return Header(list(rows[line]), line, line + 1)

    # A title may have a date too, but fewer cells than the data.
    usual_width = median_high(filled(rows[line]) for line in dated)
    first_data = next(line for line in dated if filled(rows[line]) >= usual_width)
    above = [line for line in range(first_data) if line not in dated and filled(rows[line])]
    candidates = [line for line in named if line in above] or _lines_like_header(rows, above, usual_width)
    if not candidates:
        names = [f"column {place + 1}" for place in range(len(rows[first_data]))]
        return Header(names, None, dated[0])

    line = candidates[-1]
    if line + 1 in above and _is_row_of_units(rows[line + 1]):
        return Header(_with_units(rows[line], rows[line + 1]), line, line + 2)
    return Header(list(rows[line]), line, line + 1)


def _lines_with_date(rows: Sequence[Row]) -> list[int]:
    """Return the lines that have a date in the column with the most dates."""
    counts = Counter(
        place for row in rows for place, cell in enumerate(row[:_COLUMNS_SEARCHED]) if looks_like_date(cell)
    )
    place = max(sorted(counts), key=lambda place: counts[place], default=0)
    return [line for line, row in enumerate(rows) if place < len(row) and looks_like_date(row[place])]


def lines_with_name(rows: Sequence[Row], name: str | None) -> list[int]:
    if not name:
        return []
    wanted = _normalised(name)
    return [line for line, row in enumerate(rows) if wanted in map(_normalised, row)]


def _normalised(name: str) -> str:
    return name.lower().replace(" ", "_")


def _lines_like_header(rows: Sequence[Row], lines: list[int], usual_width: int) -> list[int]:
    """Return the lines that are over half as wide as the data. Those without numbers go first, if they are as wide."""
    wide = [line for line in lines if filled(rows[line]) > max(usual_width / 2, 1) and not _is_row_of_units(rows[line])]
    without_numbers = [line for line in wide if not any(map(looks_like_number, rows[line]))]
    if without_numbers and filled(rows[without_numbers[-1]]) >= usual_width:
        return without_numbers
    return wide


def _is_row_of_units(row: Row) -> bool:
    """True if the row is a second line of the header, with a unit under some names."""
    has_energy_unit = any(find_unit(cell.strip("[]()")) for cell in row)
    return has_energy_unit and all(not cell or _OTHER_UNIT.fullmatch(cell) or find_unit(cell) for cell in row)


def _with_units(names: Row, units: Row) -> list[str]:
    return [f"{name} {units[place]}".strip() if place < len(units) else name for place, name in enumerate(names)]
