"""Stock producers of each kind, with their default settings, sending a file's rows to a service's readings topic."""

import json
import subprocess

import pandas as pd
from confluent_kafka import Producer

from deploy.kafka.broker import java
from metercast.consumers.worker.routing.homes import HOMES_TOPIC_CONFIG, Homes, settle_homes
from metercast.stream.transport.partitioning import Partitioner

HOME = Partitioner(4).places([b"m"]).item()  # of the meter "m", under the default hash
ELSEWHERE = (HOME + 1) % 4


def settle_default_homes(service):
    """Keep a new group from taking another hash, which may happen to explain its few meters."""
    client = service.connect()
    client.create_topic(f"{service.group}.homes", 1, HOMES_TOPIC_CONFIG)
    settle_homes(client, service.settings().kafka, Homes(4))


def messages_of(path):
    """Return each row of a CSV file as a key and a value."""
    lines = pd.read_csv(path).to_json(orient="records", lines=True).splitlines()
    return [(json.loads(line)["meter_id"].encode(), line.encode()) for line in lines]


def unkeyed(messages):
    return [(None, value) for _, value in messages]


def send_with_confluent(service, messages):
    service.produce([])
    producer = Producer({"bootstrap.servers": service.broker.address})
    for key, value in messages:
        producer.produce(service.topics["readings"], value, key)
    assert producer.flush(60) == 0


def send_with_java(service, messages):
    service.produce([])
    options = ["--bootstrap-server", service.broker.address, "--topic", service.topics["readings"]]
    options += ["--reader-property", "parse.key=true", "--reader-property", "null.marker=none"]
    lines = b"".join(b"%s\t%s\n" % (key or b"none", value) for key, value in messages)
    command = java("org.apache.kafka.tools.ConsoleProducer", *options)
    subprocess.run(command, input=lines, capture_output=True, check=True)
