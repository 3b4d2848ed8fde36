"""The totals service's stored state: a compacted topic with one partition, whose values are MessagePack.

| key           | value                                                   |
|---------------|---------------------------------------------------------|
| `position`    | the format, and where to read the forecasts topic from  |
| `fleet`       | the fleet's `FeederState`                               |
| `feeder:NAME` | that feeder's `FeederState`                             |
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from metercast.consumers.worker.restore import settled_commit
from metercast.producers.publisher import state_messages
from metercast.stream.errors import InputError
from metercast.stream.totals.calibration import FeederState
from metercast.stream.totals.members import FLEET_NAME, FeederName
from metercast.stream.transport.interface import Client, Outgoing
from metercast.stream.transport.settings import KafkaSettings

FORMAT = 1
STATE_PARTITION = 0
_POSITION_KEY = b"position"


class _Position(msgspec.Struct):
    format: int
    offsets: dict[int, int] = {}


class StoredState(NamedTuple):
    offsets: dict[int, int]  # on the forecasts topic, by partition
    feeders: dict[FeederName, FeederState]


def read_state(client: Client, kafka: KafkaSettings, names: Sequence[FeederName]) -> StoredState:
    """Return the stored offsets, and a state for each of these feeders."""
    topic = kafka.state_topic
    settled_commit(client, kafka, topic, STATE_PARTITION)  # This waits until a predecessor's last transaction is over.
    latest: dict[bytes | None, bytes] = {}
    for _, messages in client.read(topic, client.offsets(topic, [STATE_PARTITION])):
        for key, value in zip(messages.keys, messages.values, strict=True):
            latest[key] = value or b""
    try:
        return StoredState(_decode_offsets(latest, topic), _decode_feeders(latest, names))
    except (KeyError, ValueError):
        raise InputError(f"{topic} was not written by `metercast totals`; use a new kafka.group_id") from None


def state_update(topic: str, changed: Mapping[FeederName, FeederState], offsets: dict[int, int]) -> Outgoing:
    """Return the messages that store the changed feeders and the offsets."""
    entries = [(_key_of(name), msgspec.msgpack.encode(feeder)) for name, feeder in changed.items()]
    entries.append((_POSITION_KEY, msgspec.msgpack.encode(_Position(FORMAT, offsets))))
    return state_messages(topic, STATE_PARTITION, entries)


def _decode_offsets(latest: Mapping[bytes | None, bytes], topic: str) -> dict[int, int]:
    if not latest:
        return {}
    position = msgspec.msgpack.decode(latest[_POSITION_KEY], type=_Position)
    if position.format > FORMAT:
        raise InputError(f"{topic} has format {position.format} and this version reads {FORMAT}; upgrade metercast")
    return position.offsets


def _decode_feeders(latest: Mapping[bytes | None, bytes], names: Sequence[FeederName]) -> dict[FeederName, FeederState]:
    stored = {
        name: msgspec.msgpack.decode(latest[_key_of(name)], type=FeederState)
        for name in names
        if _key_of(name) in latest
    }
    # A feeder that is new in the table starts where the fleet is.
    fleet = stored.get(FLEET_NAME, FeederState())
    return {name: stored.get(name, FeederState(closed=fleet.closed)) for name in names}


def _key_of(name: FeederName) -> bytes:
    return b"fleet" if name is None else b"feeder:" + name.encode()
