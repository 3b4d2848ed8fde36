import numpy as np
from kafka.partitioner.default import murmur2

from metercast.stream.transport.partitioning import HASHES, Partitioner


def test_the_hashes_are_the_producers():
    rng = np.random.default_rng(0)
    keys = [rng.bytes(length) for length in rng.integers(0, 40, 500)]
    assert Partitioner(97).places(keys).tolist() == [(murmur2(key) & 0x7FFFFFFF) % 97 for key in keys]
    assert HASHES["fnv1a"]([b"a", b"foobar"]).tolist() == [2**32 - 0xE40C292C, 2**32 - 0xBF9CF968]  # Sarama negates


def test_a_partitioner_takes_the_hash_that_explains_what_it_is_shown():
    keys = [f"meter-{number}".encode() for number in range(100)]
    places = HASHES["crc32"](keys) % 4
    first_partition = [key for key, place in zip(keys, places, strict=True) if place == 0]
    partitioner = Partitioner(4)
    assert partitioner.explains(first_partition, 0)
    assert (partitioner.name, partitioner.places(keys).tolist()) == ("crc32", places.tolist())
    assert not partitioner.explains(first_partition, 1)
    assert partitioner.name is None
