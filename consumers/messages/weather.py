"""Weather records, and the topic of them. Every worker reads all of it, since any meter may have any station."""

import logging
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from metercast.consumers.messages.schema import Unusable, seconds_of
from metercast.stream.site import Site
from metercast.stream.transport.clients import ensure_topic
from metercast.stream.transport.interface import Client

log = logging.getLogger(__name__)


class WeatherRecord(msgspec.Struct):
    station: str | int
    timestamp: str
    issued_at: str | None = None  # else it is an observation, known from its own time on
    temperature_c: float | None = None
    humidity_pct: float | None = None


Parsed = tuple[str, int, int, float | None, float | None]


def parse(record: WeatherRecord, site: Site) -> Parsed:
    time, issued = (
        seconds_of(text, site.settings.stamp_zone) for text in (record.timestamp, record.issued_at or record.timestamp)
    )
    return str(record.station), time, issued, record.temperature_c, record.humidity_pct


def add_weather(parsed: Sequence[Parsed], site: Site) -> None:
    if parsed:
        stations, times, issued, *values = zip(*parsed, strict=True)
        site.weather.add(stations, site.calendar.hour_of(np.array(times)), np.array(issued), np.array(values, float).T)


class WeatherFeed:
    def __init__(self, topic: str, site: Site, on_unusable: Callable[[], None]) -> None:
        self._topic = topic
        self._site = site
        self._on_unusable = on_unusable
        self._positions: dict[int, int] = {}
        self._decode = msgspec.json.Decoder(WeatherRecord | list[WeatherRecord]).decode
        self._has_warned = False

    def read(self, client: Client) -> None:
        """Up to the topic's present end."""
        if not self._site.weather.stations:
            return
        spans = client.offsets(self._topic, range(ensure_topic(client, self._topic, 1)))
        unread = {number: span[max(self._positions.get(number, 0) - span.start, 0) :] for number, span in spans.items()}
        parsed: list[Parsed] = []
        for _, messages in client.read(self._topic, unread):
            for value in messages.values:
                parsed += self._parse(value or b"")
        add_weather(parsed, self._site)
        self._positions = {number: span.stop for number, span in spans.items()}

    def _parse(self, value: bytes) -> list[Parsed]:
        try:
            records = self._decode(value)
            parsed = [parse(record, self._site) for record in (records if isinstance(records, list) else [records])]
        except (ValueError, RecursionError, Unusable) as error:
            self._on_unusable()
            if not self._has_warned:
                log.warning("%s has a message that is skipped, as later ones will be: %s", self._topic, error.args[-1])
            self._has_warned = True
            return []
        return [each for each in parsed if each[0] in self._site.weather.stations]
