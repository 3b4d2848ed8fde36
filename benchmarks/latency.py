"""From sending the reading that ends an hour to reading its committed forecast, with the meters staggered.

usage: python -m benchmarks.latency CLIENT RATE... [--meters 100000]    each RATE in readings a second

At high rates only some partitions' forecasts are read, so that the watcher takes little of the machine.
"""

import argparse
import time
from contextlib import closing

import numpy as np
import pyarrow as pa
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from benchmarks import fleet
from benchmarks.cluster import ADDRESS, cluster, give_history, publish, worker
from metercast.producers.keyed import keyed_messages
from metercast.producers.records import readings_table
from metercast.stream.readings import Readings
from metercast.stream.transport.partitioning import Partitioner
from metercast.stream.transport.settings import TopicSettings

SECONDS = 25
TICK_S = 0.01
TOPICS = TopicSettings()


def staggered(meters: int, rounds: range) -> Readings:
    """Meter n is n % 4 quarters ahead, so every fourth reading ends an hour."""
    quarters = np.stack([batch.rows for batch in fleet.readings(meters, range(rounds.stop + 3))])
    wanted = np.array(rounds)[:, None] + np.arange(meters) % 4
    return Readings(fleet.meter_ids(meters), quarters[wanted, np.arange(meters)][wanted >= 0])


def delays(table: pa.Table, rate: int) -> list[float]:
    topic, *columns = keyed_messages(table, TOPICS.readings, Partitioner(TOPICS.partitions))
    messages = list(zip(*columns, strict=True))
    sent_at = {}
    found = []
    watched = range(TOPICS.partitions)[: 1 + 20_000 // rate]
    producer = Producer({"bootstrap.servers": ADDRESS, "linger.ms": 5})
    with closing(Consumer({"bootstrap.servers": ADDRESS, "group.id": "watcher", "fetch.wait.max.ms": 10})) as consumer:
        consumer.assign([TopicPartition(TOPICS.forecasts, number, OFFSET_END) for number in watched])
        consumer.poll(2)
        began = time.perf_counter()
        sent = 0
        while (now := time.perf_counter()) < began + SECONDS + 5:
            due = int((now - began) * rate)
            for partition, key, value in messages[sent:due]:
                producer.produce(topic, value, key, partition)
                if partition in watched and b":45:00" in value:
                    sent_at.setdefault(key, []).append(now)
            sent = due
            producer.poll(0)
            for message in consumer.consume(10_000, TICK_S):
                found.append(time.perf_counter() - sent_at[message.key()].pop(0))
    producer.flush()
    assert not any(sent_at.values()), "the worker fell behind"
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("client")
    parser.add_argument("rates", type=int, nargs="+")
    parser.add_argument("--meters", type=int, default=100_000)
    arguments = parser.parse_args()
    meters = arguments.meters
    rates = arguments.rates
    with cluster() as scratch:
        publish([first := staggered(meters, range(-3, 4))])
        give_history("latency", meters, scratch)
        rest = readings_table(staggered(meters, range(4, 5 + sum(rates) * SECONDS // meters)))
        with worker("latency", arguments.client, scratch) as running:
            running.wait_for("readings_total", len(first))
            for rate in rates:
                found = delays(rest[: rate * SECONDS], rate)
                rest = rest[rate * SECONDS :]
                median, p99 = 1000 * np.quantile(found, [0.5, 0.99])
                print(f"{rate:,} readings a second: median {median:.0f} ms, p99 {p99:.0f} ms, of {len(found):,}")


if __name__ == "__main__":
    main()
