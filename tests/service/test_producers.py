"""Any producer works: a message outside its meter's home partition is passed on to it, and served in its turn."""

import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from metercast.consumers.messages.limits import MAX_MESSAGE_BYTES
from metercast.consumers.worker.routing import router, sources
from metercast.consumers.worker.routing.homes import Homes
from metercast.stream.transport.interface import Outgoing
from metercast.stream.transport.partitioning import Partitioner
from tests.support.forecasts import assert_same_forecasts
from tests.support.producers import (
    ELSEWHERE,
    HOME,
    messages_of,
    send_with_confluent,
    send_with_java,
    settle_default_homes,
    unkeyed,
)
from tests.support.service import count, only, reading
from tests.support.waiting import wait_for


def served(service, **settings):
    worker = service.worker(**settings)
    worker.run(None, until_idle=True)
    return worker


@only("confluent")
def test_a_backlog_from_stock_producers_of_each_kind_gives_two_workers_the_files_forecasts(
    service, wanted, monkeypatch
):
    messages = messages_of("all.csv")
    senders = [
        lambda part: send_with_confluent(service, part),
        lambda part: service.produce(unkeyed(part)),
        lambda part: send_with_java(service, part),
        lambda part: send_with_confluent(service, unkeyed(part)),
        lambda part: service.produce((b"gateway-%d" % (len(value) % 7), value) for _, value in part),
        service.produce,
    ]
    size = len(messages) // len(senders) + 1
    for number, send in enumerate(senders):
        send(messages[number * size : (number + 1) * size])
        time.sleep(0.002)  # No millisecond is shared by two producers.
    for module in (router, sources):
        monkeypatch.setattr(module, "MOST_AHEAD", 1500)  # So small a backlog would else pause no source.
    with ThreadPoolExecutor() as threads:
        runs = [
            threads.submit(served, service, kafka__client=client, kafka__max_messages=700)
            for client in ("confluent", "kafka-python")
        ]
    assert sum(count(run.result(), "forwarded_messages_total") for run in runs) > len(messages) / 3
    assert_same_forecasts(service.forecasts(), wanted)
    assert service.read("rejected") == []
    assert len(service.read("readings")) == len(messages)


@only("kafka-python")
def test_one_librdkafka_reading_among_replays_is_served_in_its_turn(service, wanted, run, caplog):
    def is_misplaced(key):
        return Partitioner(4).places([key]) != Partitioner(4, "crc32").places([key])

    run("replay", "first.csv")
    run("run", "--until-idle")
    later = messages_of("second.csv")
    stray = next(index for index, (key, _) in enumerate(later) if index > 5000 and is_misplaced(key))
    service.produce(later[:stray])
    send_with_confluent(service, [later[stray]])
    service.produce(later[stray + 1 :])
    with caplog.at_level(logging.WARNING):
        worker = served(service, kafka__max_messages=1000)
    assert_same_forecasts(service.forecasts(), wanted)
    assert count(worker, "forwarded_messages_total") == 1
    assert caplog.text.count("partitioner=murmur2_random") == 1


@only("confluent")
def test_a_worker_that_stops_amid_the_detour_loses_nothing_even_through_an_export(service, wanted, cli):
    service.produce(unkeyed(messages_of("all.csv")))
    worker = service.worker(kafka__max_messages=2000)
    committed = worker.observer.committed

    def stop_after_some_forecasts(work):
        committed(work)
        if count(worker, "forecasts_total"):
            worker.stopping.set()

    worker.observer.committed = stop_after_some_forecasts
    worker.run(None, until_idle=False)
    assert 0 < len(service.read("forecasts")) < len(wanted)
    new = {"kafka__group_id": f"{service.group}-new"}
    assert cli("state", "export", "--output", "state.zip", *service.flags()).status == 0
    assert cli("state", "import", "state.zip", *service.flags(**new)).status == 0
    served(service, **new)
    assert_same_forecasts(service.forecasts(), wanted)


def test_strays_of_any_timestamp_and_size_are_served_or_traced_to_their_origin(service):
    topic = service.topics["readings"]
    client = service.connect(kafka__client="confluent", kafka__options="{message.max.bytes: 5000000}")
    client.create_topic(topic, 4, {"max.message.bytes": "5000000", "message.timestamp.after.max.ms": str(2**62)})
    client.create_topic(service.topics["rejected"], 1, {"cleanup.policy": "compact"})
    settle_default_homes(service)
    strict = {"message.timestamp.before.max.ms": "3600000", "max.message.bytes": "200000"}
    client.create_topic(f"{service.group}.detour", 4, strict)
    noise = os.urandom(MAX_MESSAGE_BYTES // 2).hex()[len(reading("m", 4, note="")) :]
    service.produce([(b"m", reading("m", 0))])
    values = [
        reading("m", 1),
        reading("m", 2, note="x" * 2_000_000),
        reading("m", 3),
        reading("m", 3.5),
        reading("m", 4, note=noise),
        reading("m", 5, note=noise + "x"),
    ]
    timestamps = [1, 0, 4_000_000_000_000, 0, 0, 0]
    with closing(client.producer()) as producer:
        producer.send([Outgoing(topic, [ELSEWHERE] * 6, [b"other", None] * 3, values, timestamps)])
        producer.send([Outgoing(f"{service.group}.detour", [HOME], [b"m"], [b'{"erase": "m"}'])])
    served(service)
    assert service.forecasts()["target_start"].max() == "2026-01-05T05:00:00Z"
    rejected = {record["offset"]: (record["partition"], record["reason"]) for _, record in service.read("rejected")}
    assert rejected == {3: (ELSEWHERE, "misaligned"), 5: (ELSEWHERE, "too_large")}


@only("confluent")
def test_an_older_group_with_a_custom_partitioner_keeps_each_meter_where_it_is(service, wanted, monkeypatch):
    def places(meter_ids):
        return Partitioner(4).places([meter_id.encode()[::-1] for meter_id in meter_ids])

    first = messages_of("first.csv")
    service.produce((key, value, places([key.decode()]).item()) for key, value in first)
    with monkeypatch.context() as patch:
        patch.setattr(Homes, "of", lambda _, meter_ids: places(meter_ids))
        assert count(served(service), "forwarded_messages_total") == 0
    service.admin().delete_topics([f"{service.group}.homes", f"{service.group}.detour"])
    wait_for(lambda: not service.connect().describe([f"{service.group}.homes", f"{service.group}.detour"]))

    service.produce(messages_of("second.csv"))
    assert count(served(service, topics__check_keys=False), "forwarded_messages_total") > 0
    assert_same_forecasts(service.forecasts(), wanted)


@only("confluent")
def test_a_day_after_the_last_stray_messages_are_served_where_they_lie(service, monkeypatch):
    service.produce([(b"m", reading("m", 0))])
    worker = service.in_background(service.worker())
    wait_for(lambda: count(worker, "forecasts_total") == 1)
    service.produce([(None, reading("m", 1), ELSEWHERE)])
    wait_for(lambda: count(worker, "forecasts_total") == 2)
    monkeypatch.setattr(router, "MIXED_FOR_S", 0)
    forward = router.Router.forward
    detours = []
    monkeypatch.setattr(router.Router, "forward", lambda *arguments: detours.append(forward(*arguments)) or detours[-1])
    service.produce([(b"m", reading("m", 2))])
    wait_for(lambda: count(worker, "forecasts_total") == 3)
    assert set(detours) == {None}
