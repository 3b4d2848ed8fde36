"""From sending the reading that ends an hour to reading its committed forecast, with the meters staggered.

usage: python -m benchmarks.latency CLIENT RATE... [--meters 100000]    each RATE in readings a second

At high rates only some partitions' forecasts are read, so that the watcher takes little of the machine.
"""

import time
from collections import defaultdict
from contextlib import closing

import numpy as np
import pyarrow as pa
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from benchmarks import fleet
from benchmarks.cluster import ADDRESS, cluster, give_history, publish, worker
from benchmarks.commands import new_parser
from metercast.producers.keyed import keyed_messages
from metercast.producers.records import readings_table
from metercast.stream.readings import Readings
from metercast.stream.transport.partitioning import Partitioner
from metercast.stream.transport.settings import TopicSettings

SEND_S = 25
DRAIN_S = 5  # The last forecasts get this long to arrive.
TICK_S = 0.01
WATCHED_RATE = 20_000  # The watcher reads one partition, and one more for each time that the rate fits into this.
QUARTERS = 4
LAST_QUARTER_STAMP = b":45:00"
TOPICS = TopicSettings()


def staggered(meters: int, rounds: range) -> Readings:
    """Return a reading of each meter for each round. Meter n is n % 4 quarters ahead, so every fourth ends an hour.

    Round 0 is the first after the history. An earlier round has only the meters that are far enough ahead.
    """
    batches = fleet.readings(meters, quarters=range(rounds.stop + QUARTERS - 1))
    rows = np.stack([batch.rows for batch in batches])  # (quarters, meters)
    meter = np.arange(meters)
    quarter = np.array(rounds)[:, None] + meter % QUARTERS  # (rounds, meters)
    return Readings(fleet.meter_ids(meters), rows[quarter, meter][quarter >= 0])


def measure_delays(table: pa.Table, rate: int) -> list[float]:
    """Send the readings at this rate, and return the seconds that each watched forecast took to arrive."""
    outgoing = keyed_messages(table, TOPICS.readings, Partitioner(TOPICS.partitions))
    messages = list(zip(outgoing.partitions, outgoing.keys, outgoing.values, strict=True))
    watched = range(min(1 + WATCHED_RATE // rate, TOPICS.partitions))
    hours_ended_at = defaultdict(list)  # by meter, for the hours whose forecasts have not arrived yet
    delays = []

    producer = Producer({"bootstrap.servers": ADDRESS, "linger.ms": 5})
    with closing(Consumer({"bootstrap.servers": ADDRESS, "group.id": "watcher", "fetch.wait.max.ms": 10})) as consumer:
        consumer.assign([TopicPartition(TOPICS.forecasts, partition, OFFSET_END) for partition in watched])
        consumer.poll(2)  # This lets it find the ends of the partitions.
        began = time.perf_counter()
        now = began
        sent = 0
        while now < began + SEND_S + DRAIN_S:
            due = int((now - began) * rate)
            for partition, key, value in messages[sent:due]:
                producer.produce(outgoing.topic, value, key, partition)
                if partition in watched and LAST_QUARTER_STAMP in value:
                    hours_ended_at[key].append(now)
            sent = due
            producer.poll(0)
            for forecast in consumer.consume(10_000, TICK_S):
                delays.append(time.perf_counter() - hours_ended_at[forecast.key()].pop(0))
            now = time.perf_counter()
    producer.flush()
    assert not any(hours_ended_at.values()), "the worker fell behind"
    return delays


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("client")
    parser.add_argument("rates", type=int, nargs="+")
    parser.add_argument("--meters", type=int, default=100_000)
    arguments = parser.parse_args()
    meters = arguments.meters
    timed_rounds = 1 + sum(arguments.rates) * SEND_S // meters

    with cluster() as scratch:
        warm_up = staggered(meters, rounds=range(1 - QUARTERS, QUARTERS))
        publish([warm_up])
        give_history("latency", meters, scratch)
        unsent = readings_table(staggered(meters, rounds=range(QUARTERS, QUARTERS + timed_rounds)))
        with worker("latency", arguments.client, scratch) as running:
            running.wait_for("readings_total", len(warm_up))
            for rate in arguments.rates:
                count = rate * SEND_S
                delays = measure_delays(unsent[:count], rate)
                unsent = unsent[count:]
                median, p99 = 1000 * np.quantile(delays, [0.5, 0.99])
                print(f"{rate:,} readings a second: median {median:.0f} ms, p99 {p99:.0f} ms, of {len(delays):,}")


if __name__ == "__main__":
    main()
