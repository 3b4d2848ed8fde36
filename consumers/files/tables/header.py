"""Finding a table's header among title rows, from its first rows as text."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from metercast.consumers.files.tables.numbers import looks_like_number
from metercast.consumers.files.tables.stamps import looks_like_date
from metercast.consumers.messages.units import find_unit

SAMPLE_ROWS = 300

Row = Sequence[str]


class Header(NamedTuple):
    names: list[str]
    line: int | None  # counted from 0; None in a table without one, whose columns are then numbered
    first_line: int  # of the data


def filled(row: Row) -> int:
    return sum(map(bool, row))


def dated_rows(rows: Sequence[Row]) -> int:
    """How many have a date and something else, which is how a table of readings shows its separator."""
    return sum(filled(row) > 1 and any(map(looks_like_date, row[:20])) for row in rows)


def find_header(rows: Sequence[Row], known_name: str | None) -> Header:
    """`rows` are trimmed, and one at least is not blank."""
    dates = Counter(place for row in rows for place, cell in enumerate(row[:20]) if looks_like_date(cell))
    column = max(sorted(dates), key=dates.__getitem__, default=0)
    dated = [number for number, row in enumerate(rows) if column < len(row) and looks_like_date(row[column])]
    key = _key(known_name or "")
    named = [number for number, row in enumerate(rows) if key and key in map(_key, row)]
    if not dated or (named and named[0] > dated[-1]):  # any dates are in the titles
        line = next(iter(named or [number for number, row in enumerate(rows) if filled(row)]))
        return Header(list(rows[line]), line, line + 1)
    usual = sorted(filled(rows[number]) for number in dated)[len(dated) // 2]
    first = next(number for number in dated if filled(rows[number]) >= usual)
    above = [number for number in range(first) if number not in dated and filled(rows[number])]
    candidates = [
        number for number in above if filled(rows[number]) > max(usual / 2, 1) and not _is_units(rows[number])
    ]
    named = [number for number in named if number in above]
    wordy = [number for number in candidates if not any(map(looks_like_number, rows[number]))]
    if not (lines := named or (wordy if wordy and filled(rows[wordy[-1]]) >= usual else candidates)):
        return Header([f"column {place + 1}" for place in range(len(rows[first]))], None, dated[0])
    line = lines[-1]
    names = list(rows[lines[-1]])
    if line + 1 in above and _is_units(rows[line + 1]):
        units = [*rows[line + 1], *[""] * len(names)]
        return Header([f"{name} {unit}".strip() for name, unit in zip(names, units, strict=False)], line, line + 2)
    return Header(names, line, line + 1)


def _key(name: str) -> str:
    return name.lower().replace(" ", "_")


def _is_units(row: Row) -> bool:
    """A second line of the header, with a unit under some names."""
    return any(find_unit(cell.strip("[]()")) for cell in row) and all(
        not cell or re.fullmatch(r"[\[(].*[\])]|[%°$€£]\w?", cell) or find_unit(cell) for cell in row
    )
