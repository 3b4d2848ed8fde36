"""Finding the column that was overlooked, when a table's stamps keep repeating."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from metercast.consumers.files.tables.columns import Columns
from metercast.consumers.files.tables.formats import Table
from metercast.consumers.files.tables.stamps import looks_like_date

_MOST_VARIETY = 0.5  # different cells per row; a column with more, such as a row's number, holds no labels


def distinguishing_column(table: Table, columns: Columns, line: int, other_line: int) -> int | None:
    """Return the unused column of labels in which the two rows differ. Of several, it is that with the fewest."""
    used = set(columns.places) - {columns.channel}
    unused = [place for place, name in enumerate(table.header.names) if name and place not in used]
    if not unused:
        return None

    cells: dict[int, set[str]] = {place: set() for place in unused}
    variety = dict.fromkeys(unused, 1.0)
    for arrays, row in _find_lines(table, unused, [line, other_line]):
        for place, array in zip(unused, arrays, strict=True):
            if not pa.types.is_nested(array.type) and not pa.types.is_null(array.type):
                cells[place].add(str(array[row].as_py()).strip())
                variety[place] = min(variety[place], len(pc.unique(array)) / len(array))

    differing = [place for place in unused if len(cells[place]) > 1 and not any(map(looks_like_date, cells[place]))]
    with_labels = [place for place in differing if variety[place] <= _MOST_VARIETY]
    return min(with_labels, key=lambda place: variety[place], default=None)


def _find_lines(table: Table, places: list[int], lines: list[int]) -> Iterator[tuple[list[pa.Array], int]]:
    """Yield the batch that holds each of these lines, with the line's row in it."""
    first_line = 0
    for arrays in table.batches(places):
        end_line = first_line + len(arrays[0])
        for line in lines:
            if first_line <= line < end_line:
                yield arrays, line - first_line
        if end_line > max(lines):
            return
        first_line = end_line
