import itertools
import os
import signal
import time
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from deploy.kafka import broker as local_kafka
from metercast.cli.main import main
from metercast.consumers.files.recording import read_files
from metercast.consumers.settings import FileSettings
from tests.support.broker import SecuredBroker
from tests.support.environment import require
from tests.support.feeds import T0
from tests.support.service import CLIENTS, DAYS, METERS, Service

Result = namedtuple("Result", "status out err")


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Runs a command in this process, in a scratch folder."""
    monkeypatch.chdir(tmp_path)
    # A worker's watchdog would end the whole test run.
    monkeypatch.setattr(
        "metercast.consumers.progress.os", SimpleNamespace(_exit=lambda _: os.kill(os.getpid(), signal.SIGTERM))
    )

    def run(*arguments):
        capfd.readouterr()
        return Result(main(list(map(str, arguments))), *capfd.readouterr())

    return run


@pytest.fixture
def ticking_clock(monkeypatch):
    """Make each look at the monotonic clock take a tenth of a second, so that `--minutes` counts steps of training."""
    monkeypatch.setattr(time, "monotonic", itertools.count(time.monotonic(), 0.1).__next__)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    require(local_kafka.is_available(), local_kafka.INSTALL_HINT)
    server = SecuredBroker(tmp_path_factory.mktemp("kafka"))
    server.start()
    yield server
    server.stop(signal.SIGKILL)


@pytest.fixture(params=CLIENTS)
def service(request, broker, tmp_path):
    with Service(broker, tmp_path, request.param) as running:
        yield running


@pytest.fixture
def run(service, cli):
    """Runs a command of the service in this process, and checks its exit status."""

    def run(*arguments, status=0, **settings):
        result = cli(*arguments, *service.flags(**settings))
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def wanted(cli, tmp_path):
    """Writes all.csv and its halves, and gives what `forecast` makes of it."""
    cli("simulate", "--meters", METERS, "--days", DAYS, "--output", "all.csv")
    table = pd.read_csv("all.csv")
    table.loc[table.sample(40, random_state=0).index, "kwh"] = [float("nan"), 65535] * 20
    table.to_csv("all.csv", index=False)
    # The cut falls inside an hour.
    table[: len(table) // 2 + 30].to_csv("first.csv", index=False)
    table[len(table) // 2 + 30 :].to_csv("second.csv", index=False)
    result = cli("forecast", "all.csv", "--output", "wanted.parquet")
    assert result.status == 0, result.err
    return pd.read_parquet("wanted.parquet")


@pytest.fixture
def read(tmp_path):
    """The readings of a file as (meter, seconds from T0, interval, kWh)."""

    def read(content, name="readings.csv", **settings):
        path = tmp_path / name
        if isinstance(content, pd.DataFrame):
            content.to_parquet(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with read_files([path], FileSettings(**settings)) as recording:
            return [
                (batch.meter_ids[meter], start - T0, interval_s, None if np.isnan(kwh) else kwh)
                for batch in recording
                for meter, start, interval_s, kwh in batch.rows[["meter", "start", "interval_s", "value"]].tolist()
            ]

    return read
