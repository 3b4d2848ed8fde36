"""Finding the column that was overlooked, when a table's stamps keep repeating."""

import pyarrow as pa
import pyarrow.compute as pc

from metercast.consumers.files.tables.columns import Columns
from metercast.consumers.files.tables.formats import Table
from metercast.consumers.files.tables.stamps import looks_like_date


def telling_column(table: Table, columns: Columns, line: int, other: int) -> int | None:
    """Of the unused columns in which two rows differ, the one with the fewest labels. A row's number is no label."""
    used = set(columns.places) - {columns.channel}
    if not (places := [place for place, name in enumerate(table.header.names) if place not in used and name]):
        return None
    cells: dict[int, set[str]] = {place: set() for place in places}
    variety = dict.fromkeys(places, 1.0)
    first = 0
    for arrays in table.batches(places):
        for index in (row - first for row in (line, other) if 0 <= row - first < len(arrays[0])):
            for place, column in zip(places, arrays, strict=True):
                if not pa.types.is_nested(column.type) and not pa.types.is_null(column.type):
                    cells[place].add(str(column[index].as_py()).strip())
                    variety[place] = min(variety[place], len(pc.unique(column)) / len(column))
        if (first := first + len(arrays[0])) > max(line, other):
            break
    telling = [place for place in places if len(cells[place]) > 1 and not any(map(looks_like_date, cells[place]))]
    return min((place for place in telling if variety[place] <= 0.5), key=variety.__getitem__, default=None)
