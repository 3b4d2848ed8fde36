"""`metercast replay` from start to exit, beside each client's bare loop over messages that are already encoded.

usage: python -m benchmarks.replay
"""

import time

import confluent_kafka
import kafka
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import fleet
from benchmarks.cluster import ADDRESS, cluster, flags
from benchmarks.commands import metercast
from metercast.producers.records import json_rows, readings_table

METERS = 100_000
QUARTERS = {"kafka-python": 12, "confluent": 96}  # of readings that each client replays
TOPIC = "metercast.readings"
BARE_MESSAGES = 800_000

# These are the settings that metercast gives each client.
CONFLUENT_OPTIONS = {
    "enable.idempotence": True,
    "linger.ms": 100,
    "compression.type": "lz4",
    "queue.buffering.max.messages": BARE_MESSAGES,
    "delivery.report.only.error": True,
}
KAFKA_PYTHON_OPTIONS = {
    "linger_ms": 1000,
    "batch_size": 256 * 1024,
    "compression_type": "lz4",
    "metrics_enabled": False,
}


def bare_rate(client: str, table: pa.Table) -> float:
    """Return the messages a second that the client sends when it has nothing else to do."""
    if client == "confluent":
        producer = confluent_kafka.Producer({"bootstrap.servers": ADDRESS, **CONFLUENT_OPTIONS})
        send = producer.produce
    else:
        producer = kafka.KafkaProducer(bootstrap_servers=ADDRESS, **KAFKA_PYTHON_OPTIONS)
        send = producer.send
    keys = table["meter_id"].cast(pa.binary()).to_pylist()
    messages = list(zip(json_rows(table), keys, strict=True))
    began = time.perf_counter()
    for value, key in messages:
        send(TOPIC, value, key)
    producer.flush()
    return len(messages) / (time.perf_counter() - began)


def main() -> None:
    with cluster() as scratch:
        path = scratch / "readings.parquet"
        for client, quarters in QUARTERS.items():
            table = pa.concat_tables(readings_table(batch) for batch in fleet.readings(METERS, range(quarters)))
            pq.write_table(table.select(["meter_id", "timestamp", "kwh"]), path)
            run = metercast("replay", path, *flags("replay", client))
            ours = len(table) / run.seconds
            bare = bare_rate(client, table[:BARE_MESSAGES])
            print(run.report(f"replay, {client}", len(table)))
            print(f"  bare loop: {bare:,.0f} a second; {ours / bare:.0%}")


if __name__ == "__main__":
    main()
