import signal
from collections import namedtuple
from contextlib import contextmanager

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


@contextmanager
def _running_broker(folder, abort_every_ms):
    require(local_kafka.is_available(), local_kafka.INSTALL_HINT)
    # The default delay of 3 s before a group's first rebalance stays: without it, a client that never joins is missed.
    aborts = f"transaction.abort.timed.out.transaction.cleanup.interval.ms={abort_every_ms}\n"
    server = local_kafka.Broker(folder, free_port(), free_port(), aborts)
    server.start()
    try:
        yield server
    finally:
        server.stop(signal.SIGKILL)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    with _running_broker(tmp_path_factory.mktemp("kafka"), abort_every_ms=500) as server:
        yield server


@pytest.fixture
def service(broker, tmp_path):
    with Service(broker, tmp_path) as running:
        yield running


@pytest.fixture
def service_on_its_own_broker(tmp_path):
    # No abort may fall due while the broker is still starting: it could write no markers, and leave it hanging.
    with _running_broker(tmp_path / "kafka", abort_every_ms=30_000) as server, Service(server, tmp_path) as running:
        yield running
