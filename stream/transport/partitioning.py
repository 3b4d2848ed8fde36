"""The hashes by which Kafka's producers place a key. They differ, and mixing two splits a meter over partitions."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from zlib import crc32

import numpy as np

from metercast.stream.arrays import Ints
from metercast.stream.jit import compiled, kernel

_32_BITS = 0xFFFFFFFF


@compiled
def _murmur2(key: Ints) -> int:
    """Return the hash of Java's producer: MurmurHash2 with Kafka's seed, less its sign bit."""
    mixer = 0x5BD1E995
    state = 0x9747B28C ^ len(key)
    for first in range(0, len(key), 4):
        word = 0
        for place in range(first, min(first + 4, len(key))):
            word |= key[place] << (8 * (place - first))
        is_whole_word = first + 4 <= len(key)
        if is_whole_word:
            word = (word * mixer) & _32_BITS
            word = ((word ^ (word >> 24)) * mixer) & _32_BITS
            state = ((state * mixer) ^ word) & _32_BITS
        else:
            state = ((state ^ word) * mixer) & _32_BITS
    state = ((state ^ (state >> 13)) * mixer) & _32_BITS
    return (state ^ (state >> 15)) & 0x7FFFFFFF


@compiled
def _fnv1a(key: Ints) -> int:
    """Return the hash of Sarama's producer: FNV-1a, read as a signed 32-bit number and then made positive."""
    state = 0x811C9DC5
    for byte in key:
        state = ((state ^ byte) * 0x01000193) & _32_BITS
    return 2**32 - state if state >= 2**31 else state


@kernel
def _hash_each(joined_keys: Ints, lengths: Ints, is_murmur2: bool) -> Ints:
    hashes = np.empty(len(lengths), np.int64)
    first = 0
    for index, length in enumerate(lengths):
        key = joined_keys[first : first + length]
        first += length
        hashes[index] = _murmur2(key) if is_murmur2 else _fnv1a(key)
    return hashes


def _compiled_hashes(keys: Sequence[bytes], is_murmur2: bool) -> Ints:
    joined_keys = np.frombuffer(b"".join(keys), np.uint8)
    lengths = np.fromiter(map(len, keys), int)
    return _hash_each(joined_keys, lengths, is_murmur2)


def _crc32_hashes(keys: Sequence[bytes]) -> Ints:
    return np.fromiter(map(crc32, keys), int)


HASHES: dict[str, Callable[[Sequence[bytes]], Ints]] = {
    "murmur2": partial(_compiled_hashes, is_murmur2=True),  # Java and kafka-python
    "crc32": _crc32_hashes,  # librdkafka
    "fnv1a": partial(_compiled_hashes, is_murmur2=False),  # Sarama
}


class Partitioner:
    """A placer of keys, which uses the first hash that explains every placement it has been shown."""

    def __init__(self, partitions: int, preferred: str | None = None) -> None:
        self.partitions = partitions
        self._candidates = sorted(HASHES, key=lambda name: name != preferred)

    @property
    def name(self) -> str | None:
        """The name of the hash in use, or None if no known hash explains what was shown."""
        return self._candidates[0] if self._candidates else None

    def explains(self, keys: Iterable[bytes], partition: int) -> bool:
        """Rule out each hash that would not put all these keys in this partition. Return whether any is left."""
        keys = list(keys)
        if keys:
            self._candidates = [name for name in self._candidates if (self._places_by(name, keys) == partition).all()]
        return bool(self._candidates)

    def places(self, keys: Sequence[bytes]) -> Ints:
        """Return the partition of each key."""
        return self._places_by(self._candidates[0], keys)

    def _places_by(self, name: str, keys: Sequence[bytes]) -> Ints:
        return HASHES[name](keys) % self.partitions
