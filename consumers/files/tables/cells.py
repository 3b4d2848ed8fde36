"""One batch of a table's cells, each of which can be named with its line."""

from bisect import bisect_left

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from metercast.consumers.files.tables.columns import Columns
from metercast.consumers.files.tables.formats import Table
from metercast.consumers.files.tables.numbers import without_missing
from metercast.consumers.files.tables.picker import words_of
from metercast.consumers.messages.units import names_a_unit
from metercast.stream.arrays import Flags, Ints
from metercast.stream.errors import InputError
from metercast.stream.readings import MAX_ID_LENGTH

_TOTALS = r"^(grand |sub ?)?(total|totals|totaal|totale|sum|summe|gesamt|average|mean|min|max)\b"
_TRUE = ["true", "1", "yes", "y", "t", "e", "estimated"]
_FALSE = ["false", "0", "no", "n", "f", "a", "actual"]


class Cells:
    """The columns of one batch, with text trimmed, and without blank rows, notes, totals and repeated headers."""

    def __init__(self, table: Table, columns: Columns, arrays: list[pa.Array], first_line: int) -> None:
        self.table = table
        self.names = table.header.names
        self._times = columns.times
        self._columns = dict(zip(columns.places, map(_trimmed, arrays), strict=True))
        self.lines = first_line + np.arange(len(arrays[0]))
        time = self._columns[columns.times.places[0]]
        if is_text(time):
            ends = pc.min_max(time)
            if len(time) and ends["min"].as_py()[:1].isdigit() and ends["max"].as_py()[:1].isdigit():  # as is usual
                return
            has_digit = pc.match_substring_regex(time, r"\d\D*\d")
            is_odd = ~_flags(has_digit) | _flags(pc.match_substring_regex(time, _TOTALS + r"|:\s", ignore_case=True))
        else:
            is_odd = _flags(time.is_null())
        if is_odd.any():
            is_data = np.ones(len(is_odd), bool)
            is_data[is_odd] = self._is_data(columns, np.flatnonzero(is_odd))
            self.keep(is_data)

    def keep(self, wanted: Flags) -> None:
        self._columns = {place: column.filter(wanted) for place, column in self._columns.items()}
        self.lines = self.lines[wanted]

    def error(self, index: int, problem: str) -> InputError:
        return InputError(f"{self.table.locate(int(self.lines[index]))}: {problem}")

    def raw(self, place: int) -> pa.Array:
        return self._columns[place]

    def text(self, place: int) -> pa.Array:
        return self.cast(place, self._columns[place], pa.string(), "text").fill_null("")

    def stamp_texts(self) -> pa.Array:
        times = self._times
        parts = [self.text(place) for place in times.places]
        if len(parts) > 1 and not pc.all(pc.utf8_is_alpha(parts[1])).as_py():
            # A spreadsheet's date may carry a midnight, and a time may be a range.
            parts[0] = pc.replace_substring_regex(parts[0], r"[ T]00:00(:00(\.0+)?)?$", "")
            parts[1] = pc.replace_substring_regex(parts[1], r"^(\d\d?:\d\d) ?- ?(\d\d?:\d\d)$", r"\1 - \2")
        if times.is_hhmm:
            parts[1] = pc.replace_substring_regex(pc.utf8_lpad(parts[1], 4, "0"), r"^(\d\d)(\d\d)$", r"\1:\2")
        if times.has_minutes:
            parts[1:] = [pc.binary_join_element_wise(parts[1], pc.utf8_lpad(parts[2], 2, "0"), ":")]
        if times.period_s:
            return parts[0]
        parts += [] if times.zone is None else [self.text(times.zone)]
        return pc.ascii_rtrim_whitespace(pc.binary_join_element_wise(*parts, " ")) if len(parts) > 1 else parts[0]

    def labels(self, place: int) -> tuple[list[str], Ints]:
        """The different texts, and which each cell has."""
        encoded = self.text(place).dictionary_encode()
        return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def ids(self, place: int) -> tuple[list[str], Ints]:
        meter_ids, codes = self.labels(place)
        lengths = np.fromiter(map(len, meter_ids), int)[codes]
        if len(wrong := np.flatnonzero((lengths == 0) | (lengths > MAX_ID_LENGTH))):
            raise self.error(wrong[0], f"{self.names[place]} must have 1 to {MAX_ID_LENGTH} characters")
        return meter_ids, codes

    def choices(self, place: int, known: list[str], expected: str) -> Ints:
        """The index of each cell among `known`, in any letter case, or -1 where it is empty."""
        texts = without_missing(self.text(place))
        found = pc.index_in(pc.utf8_lower(texts), pa.array([word.lower() for word in known]))
        if (index := pc.index(pc.and_(found.is_null(), texts.is_valid()), True).as_py()) >= 0:
            raise self.error(index, f"{self.names[place]} is {texts[index].as_py()[:60]!r}, not {expected}")
        indices: Ints = found.fill_null(-1).to_numpy()
        return indices

    def truths(self, place: int) -> Flags:
        return self.choices(place, _FALSE + _TRUE, "true or false") >= len(_FALSE)

    def cast(self, place: int, column: pa.Array, wanted: pa.DataType, expected: str) -> pa.Array:
        def fails(part: pa.Array) -> bool:
            try:
                part.cast(wanted, safe=False)
            except pa.ArrowException:
                return True
            return False

        try:
            return column.cast(wanted, safe=False)
        except pa.ArrowException:
            # Arrow does not say which cell it was.
            index = bisect_left(range(len(column)), True, key=lambda last: fails(column[: last + 1]))
            shown = str(self._columns[place][index])[:60]
            raise self.error(index, f"{self.names[place]} is {shown!r}, not {expected}") from None

    def _is_data(self, columns: Columns, indices: Ints) -> Flags:
        """Of rows without a stamp. Those that are data then fail, with their line."""
        texts = {place: self.text(place).take(indices) for place in self._columns}
        values = [texts[place] for place in (*columns.values, *columns.exports)]
        has_value = np.any([_flags(pc.match_substring_regex(column, r"^[-+.,\d ]*\d")) for column in values], 0)
        is_total = np.any(
            [_flags(pc.match_substring_regex(text, _TOTALS, ignore_case=True)) for text in texts.values()], 0
        )
        time = columns.times.places[0]
        is_header = _flags(pc.equal(texts[time], self.names[time] or "\n"))
        for row in np.flatnonzero(~has_value & ~is_total & _flags(pc.not_equal(values[0], ""))):
            for place in (*columns.values, *columns.exports):
                self._check_header(indices[row], place, texts[place][row].as_py(), is_header[row])
        return has_value & ~is_total & ~is_header  # type: ignore[no-any-return]

    def _check_header(self, index: int, place: int, text: str, is_header: bool) -> None:
        """Exports that were joined end to end may differ in their units or the order of their columns."""
        is_name = is_header or text in self.names or (names_a_unit(text) and len(text) < 40)
        if is_name and not {*words_of(text)} <= {*words_of(self.names[place])}:
            problem = f"a second header has {text[:60]!r} for {self.names[place]!r}"
            raise self.error(index, f"{problem}; save each table as a file of its own")


def is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type))


def _trimmed(column: pa.Array) -> pa.Array:
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type) or pa.types.is_string_view(column.type):
        return pc.ascii_trim_whitespace(column.cast(pa.string()).fill_null(""))
    return column


def _flags(column: pa.Array) -> Flags:
    flags: Flags = column.fill_null(False).to_numpy(zero_copy_only=False)
    return flags
