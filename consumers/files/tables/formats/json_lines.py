"""Files with a JSON object on each line."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa

from metercast.consumers.files.sources import Source
from metercast.consumers.files.tables.formats.streams import text_of
from metercast.consumers.files.tables.formats.table import Table, cell_text
from metercast.consumers.files.tables.header import SAMPLE_ROWS, Header
from metercast.consumers.messages.schema import Reading
from metercast.stream.errors import InputError
from metercast.stream.readings import KINDS

BLOCK_LINES = 1 << 16


class JsonLinesTable(Table):
    """The columns are the fields of the first lines. A nested field is the column `outer.inner`."""

    kind = "JSON Lines"

    def __init__(self, source: Source, encoding: str, searched_lines: int | None = SAMPLE_ROWS) -> None:
        """With None for `searched_lines`, the columns are the fields of all lines."""
        super().__init__(str(source), source.name.stem)
        self._source = source
        self._encoding = encoding
        names = list(dict.fromkeys(name for record in islice(self._records(), searched_lines) for name in record))
        if not names:
            raise InputError(f"{source}: the file is empty")
        if "meter_id" in names and set(KINDS) & set(names):  # A plain reading leaves out what it does not have.
            names = list(dict.fromkeys([*names, *Reading.__struct_fields__]))
        self.header = Header(names, 0, 0)
        records = filter(None, islice(self._records(), SAMPLE_ROWS))
        self.sample = [[cell_text(record.get(name)) for name in names] for record in records]

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        names = [self.header.names[place] for place in places]
        records = self._records()
        while block := list(islice(records, BLOCK_LINES)):
            yield [pa.array([cell_text(record.get(name)) for record in block], pa.string()) for name in names]

    def locate(self, row: int) -> str:
        return f"{self.label}, line {row + 1}"

    def _records(self) -> Iterator[dict[str, object]]:
        decode = msgspec.json.Decoder(dict[str, Any]).decode
        with text_of(self._source, self._encoding) as text:
            for number, line in enumerate(text):
                try:
                    yield _flattened(decode(line)) if line.strip() else {}
                except (msgspec.DecodeError, RecursionError) as error:
                    raise InputError(f"{self.locate(number)}: each line must be one JSON object: {error}") from None


def _flattened(record: dict[str, Any], prefix: str = "") -> dict[str, object]:
    if not prefix and dict not in map(type, record.values()):
        return record
    flat: dict[str, object] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat
