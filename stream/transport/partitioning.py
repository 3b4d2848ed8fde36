"""The hashes by which Kafka's producers place a key. They differ, and mixing two splits a meter over partitions."""

from collections.abc import Callable, Iterable
from zlib import crc32

from kafka.partitioner.default import murmur2


def _fnv1a(key: bytes) -> int:
    state = 0x811C9DC5
    for byte in key:
        state = (state ^ byte) * 0x01000193 & 0xFFFFFFFF
    return abs(state - (state >> 31 << 32))


HASHES: dict[str, Callable[[bytes], int]] = {
    "murmur2": lambda key: int(murmur2(key)) & 0x7FFFFFFF,  # Java and kafka-python
    "crc32": crc32,  # librdkafka
    "fnv1a": _fnv1a,  # Sarama
}


class Partitioner:
    """Places keys by the first hash that explains every placement it has been shown."""

    def __init__(self, partitions: int, preferred: str | None = None) -> None:
        self.partitions = partitions
        self._candidates = sorted(HASHES, key=lambda name: name != preferred)

    @property
    def name(self) -> str | None:
        return next(iter(self._candidates), None)

    def explains(self, keys: Iterable[bytes], partition: int) -> bool:
        keys = list(keys)
        self._candidates = [
            name for name in self._candidates if all(HASHES[name](key) % self.partitions == partition for key in keys)
        ]
        return bool(self._candidates)

    def place(self, key: bytes) -> int:
        return HASHES[self._candidates[0]](key) % self.partitions
