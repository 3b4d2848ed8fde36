"""Topics that are deleted, made again or misconfigured under the worker, `totals` and `bridge`, on a real broker."""

import threading
from contextlib import closing, contextmanager

import numpy as np
import pytest
from confluent_kafka import Consumer, TopicPartition
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from metercast.consumers.bridge.from_kafka import bridge_kafka
from metercast.consumers.bridge.translation import Outlet, Translator
from metercast.consumers.offsets import is_replaced
from metercast.consumers.topics import StateTopic
from metercast.stream.errors import InputError
from metercast.stream.transport.clients import ensure_topic
from metercast.stream.transport.interface import Outgoing, Topic, TransportError
from tests.consumers.totals.test_service import closed_in, forecast, publish, totals_service
from tests.support.engines import forecasts_of, shipped_engine
from tests.support.feeds import hourly_fleet
from tests.support.forecasts import assert_same_forecasts
from tests.support.producers import send_with_confluent
from tests.support.service import CLIENTS, Service, only, reading
from tests.support.waiting import HANG_S, wait_for

KWH = np.random.default_rng(0).uniform(0.5, 2, (8, 60)).round(2)  # by meter and hour


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("metercast.consumers.worker.worker.CHECK_S", 0.1)
    monkeypatch.setattr("metercast.consumers.worker.worker.RETRY_S", 0.1)
    monkeypatch.setattr("metercast.consumers.totals.service.POLL_S", 0.05)


def send(service, hours, producer=Service.produce):
    meters = {f"m{number}": kwh for number, kwh in enumerate(KWH)}
    messages = [(meter.encode(), reading(meter, hour, kwh=meters[meter][hour])) for hour in hours for meter in meters]
    producer(service, messages)


def forecasts_up_to(hour):
    return forecasts_of(shipped_engine(), hourly_fleet(KWH[:, :hour]))


def wait_for_the_forecasts(service, hour):
    """Wait until every meter has its forecast for this hour, and check all of them."""
    wanted = forecasts_up_to(hour)
    last = wanted["target_start"].max().strftime("%Y-%m-%dT%H:%M:%SZ")
    client = service.connect()
    wait_for(lambda: client.partition_count(service.topics["forecasts"]))
    wait_for(lambda: sum(record["target_start"] == last for _, record in service.read("forecasts")) == len(KWH))
    assert_same_forecasts(service.forecasts(), wanted)


def delete(service, *topics):
    service.admin().delete_topics(list(topics))
    client = service.connect()
    wait_for(lambda: not client.describe(topics))


@contextmanager
def held_up(worker):
    """Keep a running worker from looking at its topics, while its consumer goes on fetching."""
    has_stopped = threading.Event()
    go_on = threading.Event()
    worker.between_transactions = lambda: (has_stopped.set(), go_on.wait())
    try:
        assert has_stopped.wait(HANG_S)
        yield
    finally:
        go_on.set()


@pytest.mark.parametrize(
    ("stored_id", "live_id", "offset", "expected"),
    [
        ("a", "a", 5, False),
        ("a", "a", 11, False),
        ("a", "b", 5, True),
        ("a", "b", None, False),
        ("", "b", 10, False),
        ("", "b", 11, True),
        ("a", "", 5, False),
        ("", "", 11, True),
    ],
)
def test_a_topic_is_known_by_its_id_or_else_by_its_length(stored_id, live_id, offset, expected):
    assert is_replaced("topic", Topic(live_id, 1), range(10), stored_id, offset) == expected


def test_a_readings_topic_that_is_made_again_under_a_worker_is_read_from_its_start(service):
    send(service, range(10))
    worker = service.in_background(service.worker())
    wait_for_the_forecasts(service, 10)
    with held_up(worker):
        delete(service, service.topics["readings"])
        send(service, range(10, 55))
    wait_for_the_forecasts(service, 55)

    delete(service, service.topics["readings"])
    wait_for(lambda: "has not been made again" in (worker.progress.problem or ""))
    send(service, range(55, 60))
    wait_for_the_forecasts(service, 60)


@only("confluent")
def test_a_readings_topic_that_is_made_again_while_the_workers_are_stopped(service, run):
    for hours, client in zip([range(10), range(10, 45)], CLIENTS, strict=True):
        send(service, hours)
        run("run", "--until-idle", kafka__client=client)
        delete(service, service.topics["readings"])
    send(service, range(45, 60))
    run("state", "export", "--output", "state.zip")
    run("state", "import", "state.zip", kafka__group_id=f"{service.group}-2")
    run("run", "--until-idle", kafka__group_id=f"{service.group}-2")
    wait_for_the_forecasts(service, 60)


@only("confluent")
def test_both_clients_give_a_topic_the_same_id(service):
    names = [f"{service.group}.{number}" for number in range(8)]  # Some ids have their sign bits set.
    service.admin().create_topics({name: {"num_partitions": 1} for name in names}, wait_for_metadata=True)
    first, second = (service.connect(kafka__client=client).describe([*names, "missing"]) for client in CLIENTS)
    assert first == second
    assert len({topic.id for topic in first.values()}) == len(names)


@pytest.mark.parametrize(("service", "also"), [(CLIENTS[0], []), (CLIENTS[1], ["readings"])], indirect=["service"])
def test_a_deleted_state_topic_is_written_again_even_for_partitions_that_move(service, also):
    send(service, range(30))
    first = service.in_background(service.worker())
    wait_for_the_forecasts(service, 30)
    second = service.worker()
    second.state_topic.open(service.connect(), 4)  # as if it had been standing by
    with held_up(first):
        delete(service, f"{service.group}.state", *(service.topics[name] for name in also))
        send(service, range(30, 45))
        service.in_background(second)
        wait_for(lambda: service.connect().member_count() == 2)
    wait_for_the_forecasts(service, 45)
    wait_for(lambda: len(first.journals) == len(second.journals) == 2)
    first.stopping.set()
    send(service, range(45, 60))
    wait_for_the_forecasts(service, 60)


@only("confluent")
def test_the_homes_are_written_again_with_the_state_though_the_feed_now_shows_another_hash(service):
    send(service, range(30))
    worker = service.in_background(service.worker())
    wait_for_the_forecasts(service, 30)
    with held_up(worker):
        delete(service, *(f"{service.group}.{name}" for name in ("state", "homes", "detour")))
        send(service, range(30, 45), send_with_confluent)
    wait_for_the_forecasts(service, 45)


@only("confluent")
def test_state_that_is_only_in_memory_waits_for_a_readings_topic_of_its_own_size(service):
    send(service, range(30))
    worker = service.in_background(service.worker())
    wait_for_the_forecasts(service, 30)
    with held_up(worker):
        delete(service, f"{service.group}.state", service.topics["readings"])
        ensure_topic(service.connect(), service.topics["readings"], 6)
    wait_for(lambda: "needs 4 partitions" in (worker.progress.problem or ""))
    delete(service, service.topics["readings"])
    send(service, range(30, 45))
    wait_for_the_forecasts(service, 45)


def deny(service, topic, operation):
    resource = ResourcePattern(ResourceType.TOPIC, topic)
    rules = [(ACLOperation.ALL, ACLPermissionType.ALLOW), (operation, ACLPermissionType.DENY)]
    service.admin().create_acls([ACL("User:ANONYMOUS", "*", *rule, resource) for rule in rules])
    # The broker applies changes in order, so it knows the rules once it lists a later topic.
    ensure_topic(service.connect(), f"{topic}.after-{operation.name}", 1)


@pytest.mark.parametrize(
    ("service", "policy"), [(CLIENTS[0], "delete"), (CLIENTS[1], "compact,delete")], indirect=["service"]
)
def test_a_state_topic_that_would_lose_the_state_is_mended_or_refused(service, policy, caplog):
    client = service.connect()
    kafka = service.settings().kafka
    ensure_topic(client, kafka.state_topic, 1, {"cleanup.policy": policy, "retention.ms": "1000"})
    StateTopic(kafka).open(client, 1)
    wait_for(lambda: client.topic_config(kafka.state_topic)["cleanup.policy"] == "compact")
    assert client.topic_config(kafka.state_topic)["retention.ms"] == "1000"

    client.set_topic_config(kafka.state_topic, {"cleanup.policy": policy})
    deny(service, kafka.state_topic, ACLOperation.ALTER_CONFIGS)
    with pytest.raises(InputError, match=rf"has cleanup\.policy={policy}, .* set cleanup\.policy=compact"):
        StateTopic(kafka).open(client, 1)

    deny(service, kafka.state_topic, ACLOperation.DESCRIBE_CONFIGS)
    StateTopic(kafka).open(client, 1)
    assert "it cannot be checked" in caplog.text


@only("confluent")
@pytest.mark.parametrize(("command", "suffix"), [("run", "state"), ("totals", "totals.state")])
def test_each_service_mends_its_state_topic(service, run, command, suffix):
    client = service.connect()
    topic = f"{service.group}.{suffix}"
    ensure_topic(client, topic, 1, {"cleanup.policy": "delete"})
    run(command, "--until-idle")
    assert client.topic_config(topic)["cleanup.policy"] == "compact"


@only("confluent")
def test_totals_read_a_new_forecasts_topic_from_its_start(service, cli):
    def kwh_by_hour(rounds):
        return {hour: total.kwh for (feeder, hour), total in closed_in(rounds).items() if feeder == "south"}

    def replace_topic(hours):
        delete(service, service.topics["forecasts"])
        publish(service, [forecast("c", hour, hour) for hour in hours])

    totals = totals_service(service, 1000)
    publish(service, [forecast("c", hour, hour) for hour in range(40)])
    with closing(totals.rounds(until_idle=False)) as rounds:
        assert kwh_by_hour(rounds) == {hour: hour for hour in range(40)}
        replace_topic(range(40, 100))
        with pytest.raises(TransportError, match="made again"):
            next(rounds)
    with closing(totals_service(service, 1000).rounds(until_idle=False)) as rounds:
        assert kwh_by_hour(rounds) == {hour: hour for hour in range(40, 100)}


@only("kafka-python")
def test_the_deleted_state_of_totals_is_written_again_while_the_standby_waits(service, cli):
    holder = totals_service(service, 1000)
    standby = totals_service(service, 1000)
    publish(service, [forecast("c", hour, 1, last=4) for hour in range(20)])
    with closing(holder.rounds(until_idle=False)) as rounds:
        closed_in(rounds)
        standby.state_topic.open(service.connect(), 1)
        delete(service, holder.state_topic.name)
        with pytest.raises(TransportError, match="deleted"):
            next(rounds)
    with closing(standby.rounds(until_idle=False)) as rounds:
        assert closed_in(rounds) == {}
    with closing(holder.rounds(until_idle=False)) as rounds:
        assert closed_in(rounds) == {}
    publish(service, [forecast("c", 20, 1)])
    with closing(standby.rounds(until_idle=False)) as rounds:
        closed = closed_in(rounds)
    assert {hour for _, hour in closed} == {20}
    assert closed["south", 20].q50 == pytest.approx(4)  # It has kept the errors that it had learnt.


@only("kafka-python")
def test_the_bridge_reads_a_new_source_from_its_start(service, run):
    source = f"{service.group}.raw"

    def fill_source(hours):
        client = service.connect()
        ensure_topic(client, source, 1)
        values = [reading("m", hour, kwh=hour) for hour in hours]
        with closing(client.producer()) as producer:
            producer.send([Outgoing(source, [0] * len(values), [None] * len(values), values)])

    assert "there is no topic" in run("bridge", "--until-idle", bridge__topic=source, status=2).err
    fill_source(range(5))
    settings = service.settings(kafka__group_id=f"{service.group}.bridge")
    client = service.connect(kafka__group_id=settings.kafka.group_id)
    translator = Translator(settings.message, settings.bridge, settings, {})
    with closing(bridge_kafka(client, settings.kafka, source, translator, Outlet(client, settings.topics))) as rounds:
        wait_for(lambda: next(rounds))
        old_commit = client.committed(source, 0, HANG_S)
        delete(service, source)
        fill_source(range(5, 20))
        with pytest.raises(TransportError, match="made again"):
            next(rounds)
    # A commit that was on its way can outlive the topic.
    config = {"bootstrap.servers": service.broker.address, "group.id": settings.kafka.group_id}
    with closing(Consumer(config)) as consumer:
        consumer.commit(offsets=[TopicPartition(source, 0, *old_commit)], asynchronous=False)
    run("bridge", "--until-idle", bridge__topic=source)
    wait_for(lambda: len(service.read("readings")) >= 20)
    assert [record["kwh"] for _, record in service.read("readings")] == list(range(20))
