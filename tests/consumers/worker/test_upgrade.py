"""A group that version 0.2 left behind, on the real broker."""

from contextlib import closing

from confluent_kafka import Consumer, Producer, TopicPartition

from metercast.models.folder import load_model
from metercast.producers.publisher import STATE_TOPIC_CONFIG
from metercast.stream.state.note import OffsetNote
from tests.stream.state import version_0_2
from tests.support.forecasts import assert_same_forecasts
from tests.support.service import count, only


def leave_as_0_2_did(service):
    """Put the state's records at their old offsets, and commit the old offset with its note."""
    client = service.connect()
    readings = service.topics["readings"]
    state = f"{service.group}.state"
    client.create_topic(readings, 1, {})
    client.create_topic(state, 1, STATE_TOPIC_CONFIG)
    commit = version_0_2.group_commit()
    service.produce([(b"energy", b"read before the upgrade")] * commit.offset)

    # A transaction's marker took each offset that the log lacks. A tombstone of no record holds its place.
    log = {offset: (key, value) for offset, key, value in version_0_2.state_log()}
    config = {"bootstrap.servers": service.broker.address}
    producer = Producer(config | {"enable.idempotence": True})
    for offset in range(max(log) + 1):
        key, value = log.get(offset, (b"marker", None))
        producer.produce(state, value, key, partition=0)
    assert producer.flush(60) == 0
    with closing(Consumer(config | {"group.id": service.group})) as consumer:
        consumer.commit(offsets=[TopicPartition(readings, 0, commit.offset, commit.note)], asynchronous=False)


def work(service, now):
    model = load_model(version_0_2.MODEL).model
    worker = service.worker(model, lambda: now, topics__partitions=1, **version_0_2.SETTINGS)
    worker.run(None, until_idle=True)
    return worker


def test_a_group_of_version_0_2_goes_on_with_the_same_forecasts(service):
    leave_as_0_2_did(service)
    assert count(work(service, version_0_2.NEXT_SWEEP_AT), "forecasts_total") > 0  # An idle partition is swept.
    note = service.connect().committed(service.topics["readings"], 0, 60).note
    assert note == OffsetNote.decode(note).encode()
    service.produce(version_0_2.later_messages())
    work(service, version_0_2.LATER_MESSAGES_AT)
    assert_same_forecasts(service.forecasts(), version_0_2.later_forecasts())
    rejected = [(key, record["reason"]) for key, record in service.read("rejected") if key != "rising"]
    assert rejected == [("energy", "stray_stamp")]  # It was held when the state was stored.


@only("confluent")
def test_its_meters_expire_though_no_reading_comes(service):
    leave_as_0_2_did(service)
    assert count(work(service, version_0_2.STORED_AT + 91 * 86400), "expired_meters_total") == 11


@only("kafka-python")
def test_its_export_goes_on_with_the_same_forecasts(service, run):
    run("state", "import", version_0_2.FOLDER / "export.zip", topics__partitions=3, **version_0_2.SETTINGS)
    work(service, version_0_2.NEXT_SWEEP_AT)
    service.produce(version_0_2.later_messages())
    work(service, version_0_2.LATER_MESSAGES_AT)
    assert_same_forecasts(service.forecasts(), version_0_2.later_forecasts())
