import signal
from collections import namedtuple

import pytest

from deploy.kafka import broker as local_kafka
from metercast.cli import main
from tests.service import Service
from tests.support import free_port, require

Result = namedtuple("Result", "status out err")


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs a command in this process, in a scratch folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capfd.readouterr()
        return Result(main(list(map(str, arguments))), *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    require(local_kafka.is_available(), local_kafka.INSTALL_HINT)
    # The default delay of 3 s before a group's first rebalance stays: without it, a client that never joins is missed.
    quick_aborts = "transaction.abort.timed.out.transaction.cleanup.interval.ms=500\n"
    server = local_kafka.Broker(tmp_path_factory.mktemp("kafka"), free_port(), free_port(), quick_aborts)
    server.start()
    yield server
    server.stop(signal.SIGKILL)


@pytest.fixture
def service(broker, tmp_path):
    with Service(broker, tmp_path) as running:
        yield running
