"""Reading the forecasts topic into the book of open hours."""

from collections.abc import Mapping
from datetime import datetime

import msgspec
import numpy as np

from metercast.consumers.offsets import unread_spans
from metercast.stream.arrays import Flags, Records
from metercast.stream.calendar import HOUR, Calendar
from metercast.stream.errors import InputError
from metercast.stream.settings import MAX_HORIZON
from metercast.stream.totals.book import FORECAST, Book
from metercast.stream.transport.interface import Client, Messages

ROUND_MESSAGES = 200_000
_FURTHEST_TARGET_S = 2 * (MAX_HORIZON + 1) * HOUR  # after its forecast was issued


class _ForecastMessage(msgspec.Struct, gc=False):
    """The fields of a forecast that totals need."""

    meter_id: str
    target_start: datetime
    horizon: int
    kwh: float
    q10: float
    q90: float
    last_hour_kwh: float | None
    issued_at: datetime


class ForecastReader:
    """Reads every partition of the forecasts topic into a book, from the given offsets on."""

    def __init__(self, client: Client, topic: str, offsets: Mapping[int, int], book: Book, calendar: Calendar) -> None:
        self._client = client
        self._topic = topic
        self._book = book
        self._phase_s = calendar.phase_s
        self._decode = msgspec.json.Decoder(_ForecastMessage).decode
        self._positions = dict(offsets)  # the next offset to read, by partition
        self._issued_at: dict[int, float] = {}  # when each partition's latest forecast was issued
        self._behind: list[int] = []  # the partitions that the last round did not finish

    @property
    def is_caught_up(self) -> bool:
        return not self._behind

    def watermark(self, now: float) -> float:
        """Return the time before which every forecast that was issued has been read."""
        return min((self._issued_at.get(partition, 0) for partition in self._behind), default=now)

    def read_round(self) -> None:
        """Read up to about ROUND_MESSAGES forecasts, with an equal share for each partition."""
        partition_count = self._client.partition_count(self._topic)
        unread = unread_spans(self._client.offsets(self._topic, range(partition_count)), self._positions)
        spans = {partition: span[: ROUND_MESSAGES // partition_count + 1] for partition, span in unread.items() if span}
        for partition, messages in self._client.read(self._topic, spans):
            self._add(partition, messages)
        self._positions |= {partition: span.stop for partition, span in spans.items()}
        self._behind = [partition for partition, span in spans.items() if span != unread[partition]]

    def restart_offsets(self) -> dict[int, int]:
        """Return the offsets from which a restart must read to get back every hour that is in the book."""
        offsets = dict(self._positions)
        for page in self._book.pages.values():
            for partition, first_offset in page.first_offsets.items():
                offsets[partition] = min(offsets[partition], first_offset)
        return offsets

    def _add(self, partition: int, messages: Messages) -> None:
        forecasts = self._parse(messages)
        is_plausible = _has_plausible_target(forecasts)
        if is_plausible.any():
            forecasts = forecasts[is_plausible]
            self._book.add(partition, np.array(messages.offsets)[is_plausible], forecasts)
            self._issued_at[partition] = forecasts["issued_at"].max()

    def _parse(self, messages: Messages) -> Records:
        try:
            records = list(map(self._decode, messages.values))  # type: ignore[arg-type]  # a null raises TypeError
        except (ValueError, TypeError) as error:
            raise InputError(f"{self._topic} has a message that is no forecast: {error}") from None
        forecasts = np.zeros(len(records), FORECAST)
        forecasts["row"] = self._book.members.rows_of([record.meter_id for record in records])
        forecasts["hour"] = [(record.target_start.timestamp() - self._phase_s) // HOUR for record in records]
        forecasts["horizon"] = [record.horizon for record in records]
        forecasts["kwh"] = [record.kwh for record in records]
        forecasts["width"] = [record.q90 - record.q10 for record in records]
        forecasts["last_hour_kwh"] = [record.last_hour_kwh for record in records]  # None becomes NaN
        forecasts["issued_at"] = [record.issued_at.timestamp() for record in records]
        return forecasts


def _has_plausible_target(forecasts: Records) -> Flags:
    """Return which forecasts are for a near hour. A meter on a wrong clock must not close hours for years to come."""
    is_plausible: Flags = forecasts["hour"] * HOUR < forecasts["issued_at"] + _FURTHEST_TARGET_S
    return is_plausible
