"""The short form of `python -m tests.support.faults`, and the loss of a leader at the worst moment."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from deploy.kafka import broker as local_kafka
from metercast.stream.transport.clients import ensure_topic
from metercast.stream.transport.interface import Outgoing
from tests.support.broker import Cluster
from tests.support.environment import require
from tests.support.faults import PARTITIONS, FaultRun
from tests.support.service import CLIENTS, Service
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    require(local_kafka.is_available(), local_kafka.INSTALL_HINT)
    with Cluster(tmp_path_factory.mktemp("cluster")) as brokers:
        yield brokers


def test_faults_of_every_service_and_of_the_brokers_lose_and_double_nothing(cluster, tmp_path):
    faults = [("run", "freeze"), ("run", "kill"), ("run", "join_during_restore"), ("brokers", "kill")]
    faults += [(target, kind) for target in ("bridge", "totals") for kind in ("freeze", "kill")]
    with Service(cluster, tmp_path, CLIENTS[1], PARTITIONS) as service:
        run = FaultRun(service, CLIENTS, seed=0, deadline="1d")
        run.suffer(faults)
        assert all(run.judge().values())
        assert run.processes["run"].count_logged("this detour")


def test_work_between_short_polls_does_not_keep_kafka_python_from_a_group_that_is_slow_to_form(cluster, tmp_path):
    with Service(cluster, tmp_path, "kafka-python") as service:
        client = service.connect()
        ensure_topic(client, service.topics["readings"], 1)
        with closing(client.subscribe(service.topics["readings"], 1)) as subscription:
            wait_for(lambda: time.sleep(0.2) or subscription.poll(0.01).assignment)


# This comes last, since it leaves a broker down.
def test_a_leader_that_dies_while_it_is_asked_for_offsets_does_not_make_a_topic_look_empty(cluster, tmp_path):
    with Service(cluster, tmp_path, CLIENTS[1]) as service, ThreadPoolExecutor() as threads:
        topic = service.topics["readings"]
        clients = [service.connect(kafka__client=name) for name in CLIENTS]
        ensure_topic(clients[0], topic, 3)  # Each broker leads one partition.
        with closing(clients[0].producer()) as producer:
            producer.send([Outgoing(topic, [0, 1, 2], [b"k"] * 3, [b"v"] * 3)])
        wanted = dict.fromkeys(range(3), range(1))
        assert [client.offsets(topic, range(3)) for client in clients] == [wanted] * len(clients)

        leader = cluster.brokers[1]
        with leader.frozen():
            answers = [threads.submit(client.offsets, topic, range(3)) for client in clients]
            time.sleep(1)  # a chance for the requests to be on their way; a right client passes however long this is
            leader.stop(signal.SIGKILL)
        assert [answer.result() for answer in answers] == [wanted] * len(clients)
