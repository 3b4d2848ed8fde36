"""A one-node Apache Kafka on the loopback address, from Kafka's own jars. For local runs, tests and benchmarks.

usage: broker.py fetch | start | stop | tool CLASS [ARGUMENT...]
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
HOME = POM.parents[2] / ".kafka"
JARS = HOME / "jars"
START_S = 300
INSTALL_HINT = "Kafka needs Java 17+ and Maven: `apt install default-jre-headless maven` or `brew install maven`"

PROPERTIES = """\
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}
advertised.listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}
controller.listener.names=CONTROLLER
controller.quorum.bootstrap.servers=127.0.0.1:{controller_port}
log.dirs={data}
offsets.topic.replication.factor=1
offsets.topic.num.partitions=4
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=4
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
"""
JOINING = """\
process.roles=broker
node.id=2
listeners=PLAINTEXT://127.0.0.1:{port}
advertised.listeners=PLAINTEXT://127.0.0.1:{port}
"""
CLUSTER = "metercast-local-kafkaA"  # 16 bytes in Base64


class BrokerError(Exception):
    pass


def is_available() -> bool:
    return bool(shutil.which("java") and (_is_fetched() or shutil.which("mvn")))


def _is_fetched() -> bool:
    return (JARS / POM.name).exists() and (JARS / POM.name).read_bytes() == POM.read_bytes()


def fetch() -> None:
    if not is_available():
        raise BrokerError(INSTALL_HINT)
    if not _is_fetched():
        shutil.rmtree(JARS, ignore_errors=True)
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={JARS}"]
        subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", POM, *goal], check=True)
        shutil.copy(POM, JARS)


def java(main_class: str, *arguments: object) -> list[str]:
    return ["java", "-Xmx1G", "-XX:+UseSerialGC", "-cp", f"{JARS}/*", main_class, *map(str, arguments)]


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Broker:
    def __init__(
        self, folder: Path, port: int, controller_port: int, extra_properties: str = "", joins: bool = False
    ) -> None:
        """One that `joins` is a second broker of the node that has this controller port."""
        self.folder = folder
        self.port = port
        self.address = f"127.0.0.1:{port}"
        self._properties = PROPERTIES.format(port=port, controller_port=controller_port, data=folder / "data")
        self._properties += JOINING.format(port=port) * joins + extra_properties
        self._format = ["format", "-t", CLUSTER, *(() if joins else ["--standalone"])]
        self._pid_file = folder / "pid"

    def start(self) -> None:
        """Returns once the broker answers. Its data is kept from one start to the next."""
        if self._running_pid():
            return
        if _is_listening(self.port):
            raise BrokerError(f"another program already listens on {self.address}")
        fetch()
        self.folder.mkdir(parents=True, exist_ok=True)
        config = self.folder / "server.properties"
        log_path = self.folder / "broker.log"
        config.write_text(self._properties)
        with log_path.open("w") as log:
            if not (self.folder / "data").exists():
                storage = java("kafka.tools.StorageTool", *self._format, "-c", config)
                subprocess.run(storage, stdout=log, stderr=log, check=False)
            process = subprocess.Popen(
                java("kafka.Kafka", config), stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        self._pid_file.write_text(str(process.pid))
        deadline = time.monotonic() + START_S
        # Kafka opens its client port only when it is ready to serve.
        while not _is_listening(self.port):
            if process.poll() is not None or time.monotonic() > deadline:
                process.kill()
                raise BrokerError(f"Kafka did not start; see {log_path}. {INSTALL_HINT}")
            time.sleep(0.1)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        if pid := self._running_pid():
            os.kill(pid, how)
            while self._running_pid() or _is_listening(self.port):  # its threads close the port last
                time.sleep(0.1)
        self._pid_file.unlink(missing_ok=True)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Its connections stay open, and nothing answers."""
        pid = int(self._pid_file.read_text())
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def _running_pid(self) -> int | None:
        """Only if the process is still this broker: after a reboot, the number may be another program's."""
        with suppress(FileNotFoundError, ValueError):
            pid = int(self._pid_file.read_text())
            listing = subprocess.run(["ps", "-ww", "-o", "args=", "-p", str(pid)], capture_output=True, check=False)
            if str(self.folder).encode() in listing.stdout:
                return pid
        return None


def main(action: str = "", *arguments: str) -> int | str:
    broker = Broker(HOME / "broker", 9092, 9093)
    try:
        match action:
            case "fetch" if is_available():
                fetch()
            case "fetch":
                print(f"{INSTALL_HINT}. Until then, the tests that need a broker are skipped.")
            case "start":
                broker.start()
                print(f"Kafka is listening on {broker.address}")
            case "stop":
                broker.stop()
            case "tool" if arguments:
                fetch()
                command = java(f"org.apache.kafka.tools.{arguments[0]}", *arguments[1:])
                os.execvp(command[0], command)
            case _:
                return __doc__
    except (BrokerError, subprocess.CalledProcessError) as error:
        return str(error)
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
