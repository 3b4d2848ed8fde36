"""Source messages into plain ones: for each meter in a message one keyed message, or else a rejection."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from metercast.consumers.bridge.layout import Layout
from metercast.consumers.bridge.settings import BridgeSettings, MessageSettings
from metercast.consumers.messages.cim import cim_readings
from metercast.consumers.messages.limits import check_json_size, check_length
from metercast.consumers.messages.schema import Reading, Unusable
from metercast.consumers.settings import FileSettings
from metercast.producers.keyed import readings_partitioner
from metercast.producers.publisher import Rejection, rejected_messages
from metercast.stream.errors import InputError
from metercast.stream.site import Meter
from metercast.stream.transport.clients import ensure_topic
from metercast.stream.transport.interface import Client, Outgoing
from metercast.stream.transport.settings import TopicSettings

READINGS_PER_MESSAGE = 2000  # which keeps one under Kafka's megabyte


class Translated(NamedTuple):
    topic: str
    readings: Sequence[Reading]
    rejection: Rejection | None


class Translator:
    def __init__(
        self, message: MessageSettings, bridge: BridgeSettings, values: FileSettings, meters: Mapping[str, Meter]
    ) -> None:
        self._format = message.format
        self._values = values
        self._layout = Layout(message, values, meters)
        self._decode = _avro_decoder(bridge) if message.format == "avro" else _json

    def translate(self, topic: str, partition: int, offset: int, key: bytes | None, value: bytes | None) -> Translated:
        try:
            check_length(value or b"")
            if self._format == "cim":
                return Translated(topic, cim_readings(value or b"", self._values), None)
            return Translated(topic, self._layout.readings(self._decode(value or b""), key, topic), None)
        except Unusable as error:
            return Translated(topic, (), Rejection(partition, offset, key, value, *error.args))


class Outlet:
    def __init__(self, client: Client, topics: TopicSettings) -> None:
        self._topics = topics
        self._partitioner = readings_partitioner(client, topics)
        self._rejected_partitions = ensure_topic(client, topics.rejected, 1)
        self._encode = msgspec.json.Encoder().encode

    def batches(self, translated: Sequence[Translated]) -> list[Outgoing]:
        keys: list[bytes] = []
        values: list[bytes] = []
        rejections: dict[str, list[Rejection]] = defaultdict(list)
        for topic, readings, rejection in translated:
            if rejection:
                rejections[topic].append(rejection)
            by_meter: dict[str, list[Reading]] = defaultdict(list)
            for reading in readings:
                by_meter[str(reading.meter_id)].append(reading)
            for meter_id, own in by_meter.items():
                own.sort(key=lambda reading: reading.timestamp)
                for first in range(0, len(own), READINGS_PER_MESSAGE):
                    keys.append(meter_id.encode())
                    values.append(self._encode(own[first : first + READINGS_PER_MESSAGE] if len(own) > 1 else own[0]))
        rejected = self._topics.rejected, self._rejected_partitions
        return [
            Outgoing(self._topics.readings, self._partitioner.places(keys).tolist(), keys, values),
            *(rejected_messages(some, topic, *rejected) for topic, some in rejections.items()),
        ]


def _json(value: bytes) -> object:
    check_json_size(value)
    try:
        return msgspec.json.decode(value)
    except ValueError as error:
        raise Unusable("not_json", str(error)) from None


def _avro_decoder(settings: BridgeSettings) -> Callable[[bytes], object]:
    try:
        from metercast.consumers.bridge.avro import AvroDecoder
    except ImportError:
        raise InputError("message.format: avro needs its extra: pip install 'metercast[avro]'") from None
    return AvroDecoder(settings)
