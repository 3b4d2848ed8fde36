import numpy as np
import pytest

from metercast.consumers.worker.routing import homes
from metercast.consumers.worker.routing.homes import HOMES_TOPIC_CONFIG, Homes, settle_homes
from metercast.stream.transport.partitioning import HASHES, Partitioner

METER_IDS = [f"meter-{number}" for number in range(300)]
KEYS = [meter_id.encode() for meter_id in METER_IDS]


def around(places):
    return Homes.around(6, [(place, [meter_id]) for place, meter_id in zip(places, METER_IDS, strict=True)])


@pytest.mark.parametrize("hash_name", HASHES)
def test_stored_meters_keep_their_hash_and_its_exceptions(hash_name):
    places = Partitioner(6, hash_name).places(KEYS)
    places[:3] = (places[:3] + 1) % 6
    found = around(places)
    assert (found.partitioner.hash_name, len(found.pins)) == (hash_name, 3)
    assert found.of(METER_IDS).tolist() == places.tolist()
    assert found.of(["new"]) == Partitioner(6, hash_name).places([b"new"])


def test_the_first_proposal_counts_with_all_its_parts(service, monkeypatch):
    monkeypatch.setattr(homes, "PART_PINS", 100)
    kafka = service.settings().kafka
    client = service.connect()
    client.create_topic(kafka.homes_topic, 1, HOMES_TOPIC_CONFIG)
    places = np.random.default_rng(0).integers(0, 6, len(KEYS))
    for proposed in (around(places), Homes(6, "crc32")):
        assert settle_homes(client, kafka, proposed).of(METER_IDS).tolist() == places.tolist()
