"""The short form of `python -m tests.faults`."""

import signal

from deploy.kafka import broker as local_kafka
from tests.broker import SecuredBroker
from tests.faults import PARTITIONS, FaultRun
from tests.service import CLIENTS, Service
from tests.support import assert_same_forecasts, require


def test_a_fault_of_each_kind_loses_and_doubles_nothing(tmp_path):
    require(local_kafka.is_available(), local_kafka.INSTALL_HINT)
    broker, kinds = SecuredBroker(tmp_path), ["freeze", "kill", "restart_broker", "join_during_restore", "terminate"]
    broker.start()
    with Service(broker, tmp_path, CLIENTS[0], PARTITIONS) as service:
        service.callback(broker.stop, signal.SIGKILL)
        assert_same_forecasts(*FaultRun(service, CLIENTS, 0, len(kinds)).run(kinds))
