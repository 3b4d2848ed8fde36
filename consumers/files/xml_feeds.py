"""XML files: IEC 61968-9 messages that were saved as files, and telling them from Green Button feeds."""

from collections.abc import Iterator

from metercast.consumers.files.green_button import GreenButtonReader
from metercast.consumers.files.rows import MeterCodes, new_rows
from metercast.consumers.files.sources import Source
from metercast.consumers.messages.cim import cim_readings
from metercast.consumers.messages.conversion import RowConverter
from metercast.consumers.messages.limits import MAX_MESSAGE_BYTES
from metercast.consumers.messages.schema import Unusable
from metercast.stream.arrays import Records
from metercast.stream.errors import InputError
from metercast.stream.settings import StampSettings

_CIM_NAMESPACE = b"iec.ch/TC57"


class CimReader:
    """Reads a file that holds one MeterReadings message."""

    def __init__(self, source: Source, settings: StampSettings) -> None:
        self.label = str(source)
        self._source = source
        self._settings = settings

    def rows(self, meters: MeterCodes) -> Iterator[Records]:
        with self._source.open() as stream:
            content = stream.read(MAX_MESSAGE_BYTES + 1)  # enough to show that it is too long
        try:
            readings = cim_readings(content, self._settings)
        except Unusable as error:
            raise InputError(f"{self.label}: {error.detail}") from None
        rows = new_rows(len(readings))
        rows["reading"] = RowConverter(self._settings).convert(readings).rows
        rows["reading"]["meter"] = meters.of([str(reading.meter_id) for reading in readings])
        rows["reading"]["ends_message"] = True
        yield rows

    def locate(self, _line: int) -> str:
        return self.label

    def describe(self) -> dict[str, str]:
        return {"format": "IEC 61968-9 MeterReadings"}


def xml_reader(source: Source, settings: StampSettings) -> GreenButtonReader | CimReader:
    """Return the reader that suits the start of the file."""
    with source.open() as stream:
        is_cim = _CIM_NAMESPACE in stream.read(4096)
    return CimReader(source, settings) if is_cim else GreenButtonReader(source)
