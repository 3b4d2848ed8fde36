"""The fixtures that tests share, and the rule that says which tests are slow."""

import gc
import itertools
import os
import shutil
import signal
import time
from collections import defaultdict
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from deploy.kafka import broker as local_kafka
from metercast.cli.main import main
from metercast.consumers.files.recording import read_files
from metercast.consumers.settings import FileSettings
from tests.support.broker import SecuredBroker
from tests.support.browser import loaded_dom
from tests.support.environment import ROOT, SHARED, require
from tests.support.feeds import T0
from tests.support.service import CLIENTS, DAYS, METERS, Service

# `make check` leaves out the tests in these folders, those with one of these fixtures, and those marked `slow`.
SLOW_FOLDERS = [ROOT / "tests/service", ROOT / "tests/deploy"]
SLOW_FIXTURES = {"broker", "in_a_browser", "public_fleets"}
# Of a test that is marked `sampled`, it runs only every so many cases.
SAMPLE_EVERY = 7
# Its tests wait for minutes, so they start first and the others run meanwhile.
LONGEST_FILE = ROOT / "tests/service/test_faults.py"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path != LONGEST_FILE)
    cases_seen = defaultdict(itertools.count)
    for item in items:
        is_in_a_slow_folder = any(item.path.is_relative_to(folder) for folder in SLOW_FOLDERS)
        if is_in_a_slow_folder or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
        if item.get_closest_marker("sampled") and next(cases_seen[item.function]) % SAMPLE_EVERY:
            item.add_marker("slow")


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Give a function that runs a command in this process, in a scratch folder."""

    def stop_the_command(status):
        os.kill(os.getpid(), signal.SIGTERM)

    def run(*arguments):
        capfd.readouterr()
        status = main(list(map(str, arguments)))
        return Result(status, *capfd.readouterr())

    monkeypatch.chdir(tmp_path)
    # A worker's watchdog would end the whole test run.
    monkeypatch.setattr("metercast.consumers.progress.os", SimpleNamespace(_exit=stop_the_command))
    yield run
    gc.unfreeze()  # a worker freezes all that is alive, which would then never be freed


@pytest.fixture(scope="session")
def public_fleets():
    if not SHARED.is_dir():
        pytest.skip("the public fleets are not in ../shared")


@pytest.fixture
def in_a_browser(tmp_path):
    """Give a function that loads an address in Chromium, and returns the page's DOM."""
    browser = shutil.which("chromium")
    require(browser, "needs Chromium: `apt install chromium`")
    return lambda address: loaded_dom(browser, address, tmp_path)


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
    """Give a function that runs a command of the service in this process, and checks its exit status."""

    def run(*arguments, status=0, **settings):
        result = cli(*arguments, *service.flags(**settings))
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def wanted(cli, tmp_path):
    """Write all.csv and its halves, first.csv and second.csv, and give what `forecast` makes of it."""
    cli("simulate", "--meters", METERS, "--days", DAYS, "--output", "all.csv")
    table = pd.read_csv("all.csv")
    table.loc[table.sample(40, random_state=0).index, "kwh"] = [float("nan"), 65535] * 20
    table.to_csv("all.csv", index=False)
    cut = len(table) // 2 + 30  # this falls inside an hour
    table[:cut].to_csv("first.csv", index=False)
    table[cut:].to_csv("second.csv", index=False)
    result = cli("forecast", "all.csv", "--output", "wanted.parquet")
    assert result.status == 0, result.err
    return pd.read_parquet("wanted.parquet")


@pytest.fixture
def read(tmp_path):
    """Give a function that writes a file, and returns its readings as (meter, seconds from T0, interval, kWh)."""

    def read(content, name="readings.csv", **settings):
        path = tmp_path / name
        if isinstance(content, pd.DataFrame):
            content.to_parquet(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with read_files([path], FileSettings(**settings), as_net_energy=True) as recording:
            return [
                (batch.meter_ids[meter], start - T0, interval_s, None if np.isnan(kwh) else kwh)
                for batch in recording
                for meter, start, interval_s, kwh in batch.rows[["meter", "start", "interval_s", "value"]].tolist()
            ]

    return read
