"""The hashes by which Kafka's producers place a key. They differ, so two producers may disagree."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple
from zlib import crc32

import numpy as np

from metercast.stream.arrays import Ints
from metercast.stream.jit import compiled, kernel

DEFAULT_HASH = "murmur2"
EXPLAINED_SHARE = 0.9  # of the keys, so that a few strays do not hide a topic's hash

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


class Partitioner(NamedTuple):
    """A placer of keys."""

    partitions: int
    hash_name: str = DEFAULT_HASH

    def places(self, keys: Sequence[bytes]) -> Ints:
        """Return the partition of each key."""
        return HASHES[self.hash_name](keys) % self.partitions


def hash_that_explains(
    keys: Sequence[bytes], places: Sequence[int], partitions: int, preferred: str | None = None
) -> str | None:
    """Return the hash that best explains which partitions these keys lie in, or None if none explains nearly all.

    Among equals, and if there is no key, that is the preferred hash or else the default.
    """
    names = sorted(HASHES, key=lambda name: name != preferred)
    hits = {name: int((Partitioner(partitions, name).places(keys) == places).sum()) for name in names}
    best = max(names, key=hits.__getitem__)
    return best if hits[best] >= EXPLAINED_SHARE * len(keys) else None
