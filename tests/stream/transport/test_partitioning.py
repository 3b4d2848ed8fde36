import numpy as np
from kafka.partitioner.default import murmur2

from metercast.stream.transport.partitioning import HASHES, Partitioner, hash_that_explains


def test_the_hashes_are_the_producers():
    rng = np.random.default_rng(0)
    keys = [rng.bytes(length) for length in rng.integers(0, 40, 500)]
    assert Partitioner(97).places(keys).tolist() == [(murmur2(key) & 0x7FFFFFFF) % 97 for key in keys]
    assert HASHES["fnv1a"]([b"a", b"foobar"]).tolist() == [2**32 - 0xE40C292C, 2**32 - 0xBF9CF968]  # Sarama negates


def test_a_hash_explains_a_topic_in_spite_of_a_few_strays():
    keys = [f"meter-{number}".encode() for number in range(100)]
    places = Partitioner(4, "crc32").places(keys)
    places[:5] += 1
    assert hash_that_explains(keys, places % 4, 4) == "crc32"
    assert hash_that_explains(keys, [0] * 100, 4) is None


def test_among_hashes_that_explain_as_much_the_preferred_one_counts():
    assert hash_that_explains([b"m"], [0], 1) == "murmur2"
    assert hash_that_explains([b"m"], [0], 1, preferred="fnv1a") == "fnv1a"
