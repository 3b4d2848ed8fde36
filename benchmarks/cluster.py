"""A broker of the benchmark's own, and workers on it that are watched through their metrics."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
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
POLL_S = 0.2
METRICS_PORT = 19108
ADDRESS = f"127.0.0.1:{PORT}"


@contextmanager
def cluster() -> Iterator[Path]:
    """Run a broker meanwhile, and yield a scratch folder."""
    with tempfile.TemporaryDirectory() as scratch:
        broker = Broker(Path(scratch, "kafka"), PORT, PORT + 1)
        broker.start()
        try:
            yield Path(scratch)
        finally:
            broker.stop(signal.SIGKILL)


def flags(group: str, client: str = "confluent") -> list[str]:
    """Return the flags that point a command at the broker."""
    settings = {"kafka.bootstrap_servers": ADDRESS, "kafka.group_id": group, "kafka.client": client}
    return [f"--set={key}={value}" for key, value in settings.items()]


def give_history(group: str, meters: int, scratch: Path) -> None:
    """Import full histories for this many meters into the group's state."""
    export = scratch / f"{meters}.zip"
    if not export.exists():
        fleet.write_export(meters, export)
    metercast("state", "import", export, *flags(group))


def publish(batches: Iterable[Readings]) -> None:
    with closing(connect(KafkaSettings(bootstrap_servers=ADDRESS, client="confluent"))) as client:
        replay(batches, client, TopicSettings(), speed=None)


@dataclass
class Worker:
    process: subprocess.Popen[bytes]
    log: Path
    port: int

    def metrics(self) -> dict[str, float]:
        """Return each metric's sum over its labels, and as `name:value` its sums by its first label.

        The names lack `metercast_`. The result is empty until the worker serves its metrics.
        """
        if self.process.poll() is not None:
            sys.exit(self.log.read_text())
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/metrics") as response:
                text = response.read().decode()
        except OSError:
            return {}
        totals: dict[str, float] = defaultdict(float)
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                name = sample.name.removeprefix("metercast_")
                totals[name] += sample.value
                if sample.labels:
                    first_value = next(iter(sample.labels.values()))
                    totals[f"{name}:{first_value}"] += sample.value
        return dict(totals)

    def wait_for(self, name: str, value: float) -> None:
        """Wait until a metric has reached the value."""
        while self.metrics().get(name, 0) < value:
            time.sleep(POLL_S)

    def resident_mb(self) -> float:
        return self.metrics()["process_resident_memory_bytes"] / 1e6


@contextmanager
def worker(group: str, client: str, scratch: Path, number: int = 0, workers: int = 1) -> Iterator[Worker]:
    """Run a worker meanwhile. If it is one of several, it gets its share of the cores."""
    port = METRICS_PORT + number
    log = scratch / f"worker-{number}.log"
    command = [sys.executable, "-m", "metercast", "run", *flags(group, client), f"--set=metrics.port={port}"]
    cores = os.cpu_count() or 1
    environment = os.environ | {"OMP_NUM_THREADS": str(max(cores // workers, 1))}
    with log.open("w") as output, subprocess.Popen(command, stderr=output, env=environment) as process:
        try:
            yield Worker(process, log, port)
        finally:
            process.terminate()
