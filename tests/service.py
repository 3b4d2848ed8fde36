"""A deployment on the real broker: topics of its own, workers as processes, and Kafka's Java consumer as the judge."""

import json
import signal
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from contextlib import ExitStack

import pandas as pd
import yaml
from kafka import KafkaAdminClient, KafkaProducer
from prometheus_client.parser import text_string_to_metric_families

from deploy.kafka.broker import java
from tests.support import free_port, wait_for


class Process:
    def __init__(self, arguments, log, port):
        self._log, self.port = log, port
        with log.open("w") as output:
            self.popen = subprocess.Popen([sys.executable, "-m", "metercast", *arguments], stdout=output, stderr=output)

    @property
    def output(self):
        return self._log.read_text()

    def finish(self, status=0, how=None):
        if how:
            self.popen.send_signal(how)
        assert self.popen.wait(300) == status, self.output
        assert "Traceback" not in self.output
        return self

    def get(self, path):
        assert self.popen.poll() is None, self.output
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        samples = [
            sample for family in text_string_to_metric_families(self.get("/metrics")[1]) for sample in family.samples
        ]
        return sum(s.value for s in samples if s.name == f"metercast_{name}" and labels.items() <= s.labels.items())

    def wait_for_forecasts(self, count):
        wait_for(lambda: self.metric("forecasts_total") >= count, 600)


class Service(ExitStack):
    def __init__(self, broker, folder):
        super().__init__()
        self.broker, self.folder, self.group = broker, folder, f"test-{uuid.uuid4().hex[:8]}"
        self.topics = {name: f"{self.group}.{name}" for name in ("readings", "forecasts", "rejected")}
        kafka = {"bootstrap_servers": broker.address, "group_id": self.group, "session_timeout": "6s"}
        settings = {"kafka": kafka | {"transaction_timeout": "10s"}, "topics": self.topics | {"partitions": 4}}
        (folder / "settings.yaml").write_text(yaml.safe_dump(settings))

    def start(self, *arguments, **settings):
        """Settings are named with `__` for the dot."""
        port = free_port()
        assignments = [
            f"--set={key.replace('__', '.')}={value}" for key, value in {"metrics.port": port, **settings}.items()
        ]
        arguments = [*map(str, arguments), "--config", self.folder / "settings.yaml", *assignments]
        process = Process(arguments, self.folder / f"{port}.log", port)
        self.callback(process.popen.wait)
        self.callback(process.popen.send_signal, signal.SIGKILL)
        return process

    def admin(self):
        return self.enter_context(KafkaAdminClient(bootstrap_servers=self.broker.address))

    def produce(self, messages):
        """Sends (key, value) or (key, value, partition) to a readings topic of four partitions."""
        admin = self.admin()
        if self.topics["readings"] not in admin.list_topics():
            admin.create_topics({self.topics["readings"]: {"num_partitions": 4}}, wait_for_metadata=True)
        with KafkaProducer(bootstrap_servers=self.broker.address, linger_ms=100) as producer:
            futures = [
                producer.send(self.topics["readings"], value, key, None, *rest) for key, value, *rest in messages
            ]
            producer.flush()
        assert all(future.succeeded() for future in futures)

    def read(self, topic, with_partitions=False):
        """The committed messages, as Kafka's own console consumer prints them: (key, parsed value[, partition])."""
        options = ["--bootstrap-server", self.broker.address, "--topic", self.topics[topic], "--from-beginning"]
        options += ["--isolation-level", "read_committed", "--timeout-ms", 7000]
        options += ["--formatter-property", "print.key=true", "--formatter-property", "print.partition=true"]
        command = java("org.apache.kafka.tools.consumer.ConsoleConsumer", *options)
        lines = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=True
        ).stdout.splitlines()
        fields = [line.removeprefix("Partition:").split("\t") for line in lines if line.startswith("Partition:")]
        return [(key, json.loads(value), int(partition))[: 2 + with_partitions] for partition, key, value in fields]

    def forecasts(self):
        messages = self.read("forecasts")
        assert all(key == record["meter_id"] for key, record in messages)
        return pd.DataFrame([record for _, record in messages])
