"""The records of the detour topic. Its partitions are the homes, and each record is addressed to one of them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import msgspec
import numpy as np
import zstandard

from metercast.stream.arrays import Ints
from metercast.stream.errors import InputError
from metercast.stream.transport.clients import ensure_topic, listed
from metercast.stream.transport.interface import Client, Messages, Outgoing, Topic
from metercast.stream.transport.settings import KafkaSettings

MOST_BUNDLE_BYTES = 950_000
# These are stated, since the broker's defaults could refuse a bundle or delete it unread.
DETOUR_TOPIC_CONFIG = {
    "cleanup.policy": "delete",
    "retention.ms": str(7 * 86_400_000),
    "retention.bytes": "-1",
    "segment.ms": str(86_400_000),
    "max.message.bytes": str(1 << 20),
}


class Letters(NamedTuple):
    """Messages of the readings topic, as columns, with what is needed to merge them."""

    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    offsets: Sequence[int]
    timestamps: Sequence[int]
    meter_ids: Sequence[str]
    starts: Sequence[int]  # of each message's first reading

    @property
    def messages(self) -> Messages:
        return Messages(self.keys, self.values, self.offsets, self.timestamps)

    def cut(self, part: slice) -> "Letters":
        return Letters._make(column[part] for column in self)

    def take(self, indices: Sequence[int]) -> "Letters":
        return Letters._make([column[index] for index in indices] for column in self)


class Bundle(msgspec.Struct, tag="bundle"):
    """Some messages of one source for one home, in the source's order. They stay compressed while they wait."""

    source: int
    sent_at: float
    stray_at: float  # when the group last met a message outside its home
    packed_timestamps: bytes
    packed_letters: bytes

    @property
    def timestamps(self) -> Ints:
        return np.frombuffer(self.packed_timestamps, "<i8")

    @property
    def letters(self) -> Letters:
        return msgspec.msgpack.decode(zstandard.decompress(self.packed_letters), type=Letters)


class Mark(NamedTuple):
    """How far a source has forwarded its messages."""

    passed_ms: int = 0  # all those with Kafka timestamps up to this
    emptied_at: float = 0  # and all that it held at this time


class Marks(msgspec.Struct, tag="marks"):
    """The new marks of one worker's sources. They go to every home."""

    by_source: dict[int, Mark]
    asked_at: float = 0  # Every source is to report until its mark shows that it was emptied well after this.
    stray_at: float = 0


class Erasure(msgspec.Struct, tag="erasure"):
    """A request of `metercast state erase`."""

    meter_ids: list[str]
    request_id: str


Mail: TypeAlias = Bundle | Marks | Erasure

_decode = msgspec.msgpack.Decoder(Mail).decode


def open_detour(client: Client, kafka: KafkaSettings, partitions: int) -> Topic:
    """Create the detour topic if it is missing. It needs a partition for each of the readings topic's."""
    if ensure_topic(client, kafka.detour_topic, partitions, DETOUR_TOPIC_CONFIG) < partitions:
        raise InputError(f"{kafka.detour_topic} needs {partitions} partitions, as the readings topic has; add some")
    return listed(client, kafka.detour_topic)


def addressed(topic: str, mail: Sequence[tuple[int, Mail]]) -> Outgoing:
    """Return the messages that bring each piece of mail to its home."""
    values = [msgspec.msgpack.encode(piece) for _, piece in mail]
    return Outgoing(topic, [home for home, _ in mail], [b""] * len(mail), values)


def opened(value: bytes | None) -> Mail | None:
    """Return the mail in a message of the detour topic, or None if another program wrote it."""
    try:
        mail: Mail = _decode(value or b"")
    except (ValueError, RecursionError):
        return None
    return mail


def bundled(letters: Letters, source: int, sent_at: float, stray_at: float) -> Iterator[Bundle | Letters]:
    """Yield the letters in bundles that fit a message. One that fits none is yielded as it is."""
    count = len(letters.offsets)
    timestamps = np.array(letters.timestamps, "<i8").tobytes()
    packed = zstandard.compress(msgspec.msgpack.encode(letters), level=1)
    if len(timestamps) + len(packed) <= MOST_BUNDLE_BYTES:
        yield Bundle(source, sent_at, stray_at, timestamps, packed)
    elif count == 1:
        yield letters
    else:
        for half in (slice(count // 2), slice(count // 2, count)):
            yield from bundled(letters.cut(half), source, sent_at, stray_at)
