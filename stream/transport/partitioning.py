"""The hashes by which Kafka's producers place a key. They differ, and mixing two splits a meter over partitions."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from zlib import crc32

import numpy as np

from metercast.stream.arrays import Ints
from metercast.stream.jit import compiled, kernel

_WORD = 0xFFFFFFFF


@compiled
def _murmur2(key: Ints) -> int:
    mixer = 0x5BD1E995
    state = 0x9747B28C ^ len(key)
    for first in range(0, len(key), 4):
        word = 0
        for place in range(first, min(first + 4, len(key))):
            word |= key[place] << 8 * (place - first)
        if first + 4 > len(key):
            state = (state ^ word) * mixer & _WORD
        else:
            word = word * mixer & _WORD
            state = (state * mixer ^ (word ^ word >> 24) * mixer) & _WORD
    state = (state ^ state >> 13) * mixer & _WORD
    return (state ^ state >> 15) & 0x7FFFFFFF


@compiled
def _fnv1a(key: Ints) -> int:
    state = 0x811C9DC5
    for byte in key:
        state = (state ^ byte) * 0x01000193 & _WORD
    return abs(state - (state >> 31 << 32))


@kernel
def _hash_each(joined: Ints, lengths: Ints, is_murmur2: bool) -> Ints:
    hashes = np.empty(len(lengths), np.int64)
    first = 0
    for index, length in enumerate(lengths):
        key = joined[first : first + length]
        first = first + length
        hashes[index] = _murmur2(key) if is_murmur2 else _fnv1a(key)
    return hashes


def _hashes(keys: Sequence[bytes], is_murmur2: bool) -> Ints:
    return _hash_each(np.frombuffer(b"".join(keys), np.uint8), np.fromiter(map(len, keys), int), is_murmur2)


HASHES: dict[str, Callable[[Sequence[bytes]], Ints]] = {
    "murmur2": partial(_hashes, is_murmur2=True),  # Java and kafka-python
    "crc32": lambda keys: np.fromiter(map(crc32, keys), int),  # librdkafka
    "fnv1a": partial(_hashes, is_murmur2=False),  # Sarama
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
        if keys := list(keys):
            self._candidates = [
                name for name in self._candidates if (HASHES[name](keys) % self.partitions == partition).all()
            ]
        return bool(self._candidates)

    def places(self, keys: Sequence[bytes]) -> Ints:
        return HASHES[self._candidates[0]](keys) % self.partitions
