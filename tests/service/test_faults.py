"""The short form of `python -m tests.support.faults`."""

from deploy.kafka import broker as local_kafka
from tests.support.broker import Pair
from tests.support.environment import require
from tests.support.faults import PARTITIONS, FaultRun
from tests.support.forecasts import assert_same_forecasts
from tests.support.service import CLIENTS, Service


def test_a_fault_of_each_kind_loses_and_doubles_nothing(tmp_path):
    require(local_kafka.is_available(), local_kafka.INSTALL_HINT)
    kinds = ["freeze", "kill", "restart_broker", "join_during_restore", "terminate"]
    with Pair(tmp_path) as brokers, Service(brokers, tmp_path, CLIENTS[0], PARTITIONS) as service:
        assert_same_forecasts(*FaultRun(service, CLIENTS, 0, len(kinds)).run(kinds))
