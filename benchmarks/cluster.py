"""A broker of the benchmark's own, and workers on it that are watched through their metrics."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from benchmarks import fleet
from benchmarks.commands import metercast
from deploy.kafka.broker import Broker
from metercast.producers.replay import replay
from metercast.stream.readings import Readings
from metercast.stream.transport.clients import connect
from metercast.stream.transport.settings import KafkaSettings, TopicSettings

PORT = 19092
METRICS_PORT = 19108
ADDRESS = f"127.0.0.1:{PORT}"


@contextmanager
def cluster() -> Iterator[Path]:
    """Yields a scratch folder."""
    with tempfile.TemporaryDirectory() as scratch:
        broker = Broker(Path(scratch, "kafka"), PORT, PORT + 1)
        broker.start()
        try:
            yield Path(scratch)
        finally:
            broker.stop(signal.SIGKILL)


def flags(group: str, client: str = "confluent") -> list[str]:
    settings = {"kafka.bootstrap_servers": ADDRESS, "kafka.group_id": group, "kafka.client": client}
    return [f"--set={key}={value}" for key, value in settings.items()]


def give_history(group: str, meters: int, scratch: Path) -> None:
    if not (export := scratch / f"{meters}.zip").exists():
        fleet.write_export(meters, export)
    metercast("state", "import", export, *flags(group))


def publish(batches: Iterable[Readings]) -> None:
    with closing(connect(KafkaSettings(bootstrap_servers=ADDRESS, client="confluent"))) as client:
        replay(batches, client, TopicSettings(), None)


@dataclass
class Worker:
    process: subprocess.Popen[bytes]
    log: Path
    port: int

    def metrics(self) -> dict[str, float]:
        """Summed over labels, and by the first label's value as `name:value`. Empty until the worker serves them."""
        if self.process.poll() is not None:
            sys.exit(self.log.read_text())
        totals: dict[str, float] = {}
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{self.port}/metrics") as response:
            for family in text_string_to_metric_families(response.read().decode()):
                for name, labels, value, *_ in family.samples:
                    for key in {name, ":".join([name, *list(labels.values())[:1]])}:
                        totals[key.removeprefix("metercast_")] = totals.get(key.removeprefix("metercast_"), 0) + value
        return totals

    def wait_for(self, name: str, value: float) -> dict[str, float]:
        while (metrics := self.metrics()).get(name, 0) < value:
            time.sleep(0.2)
        return metrics


@contextmanager
def worker(group: str, client: str, scratch: Path, number: int = 0, of: int = 1) -> Iterator[Worker]:
    """One of several gets its share of the cores."""
    port = METRICS_PORT + number
    log = scratch / f"worker-{number}.log"
    command = [sys.executable, "-m", "metercast", "run", *flags(group, client), f"--set=metrics.port={port}"]
    environment = os.environ | {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // of, 1))}
    with log.open("w") as output, subprocess.Popen(command, stderr=output, env=environment) as process:
        try:
            yield Worker(process, log, port)
        finally:
            process.terminate()
