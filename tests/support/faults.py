"""Three workers on eight partitions under seeded faults, compared with an undisturbed run.

usage: python -m tests.support.faults [--faults 60] [--seed 0] [--client kafka-python|confluent|mixed]
"""

import argparse
import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from kafka import KafkaProducer

from metercast.producers.keyed import keyed_messages, readings_partitioner
from metercast.producers.records import readings_table
from metercast.stream.readings import Readings
from tests.support.broker import Pair
from tests.support.engines import forecasts_of, shipped_engine
from tests.support.feeds import messy_fleet
from tests.support.forecasts import assert_same_forecasts
from tests.support.service import CLIENTS, SOON_REPLACED, Service
from tests.support.waiting import HANG_S, wait_for

WORKERS = 3
PARTITIONS = 8
METERS = 64
READINGS_PER_S = 400
FEED_STEP_S = 0.05
TIMEOUTS = SOON_REPLACED | {"kafka__poll_timeout": "8s", "kafka__timeout": "30s"}
FREEZE_S = 12  # past the session, poll and transaction timeouts
KINDS = {"kill": 5, "terminate": 1, "freeze": 2, "join_during_restore": 2, "restart_broker": 1}  # of every eleven


class FaultRun:
    """Workers that are fed readings all the while, and suffer one fault after the other."""

    def __init__(self, service, clients, seed, faults):
        self.service = service
        self.clients = clients
        self.rng = random.Random(seed)
        self.readings = messy_fleet(seed, METERS, days=20 + faults, interval_s=900)
        self.sent = 0
        self.started = []  # every worker, those that have ended too
        self.frozen = {}  # the moment at which each frozen worker is to wake
        client = service.connect()
        self._producer = service.enter_context(closing(client.producer()))
        self._partitioner = readings_partitioner(client, service.settings().topics)
        self.workers = [self._start() for _ in range(WORKERS)]

    def run(self, kinds):
        """Return the forecasts of a read-committed consumer, and those that there should be."""
        for kind in kinds:
            self._wait_until(lambda: any(worker.is_ready() for worker in self._awake()))
            self._feed(self.rng.uniform(0.5, 4))
            fault = getattr(self, f"_{kind}")
            victim = self.rng.choice(self._awake())
            fault(self.workers.index(victim))
        self._wait_until(self._are_all_ready)
        for worker in self.workers:
            worker.finish(how=signal.SIGTERM)
        self.service.start("run", "--until-idle").finish()
        wanted = forecasts_of(shipped_engine(), Readings(self.readings.meter_ids, self.readings.rows[: self.sent]))
        return pd.DataFrame(self.service.read_with_java("forecasts")), wanted

    def seen(self, text):
        """Count a text in the logs of all workers."""
        return sum(worker.output.count(text) for worker in self.started)

    def _kill(self, number):
        self.workers[number].finish(-signal.SIGKILL, signal.SIGKILL)
        self.workers[number] = self._start()

    def _terminate(self, number):
        self._wait_until(lambda: self.workers[number].get("/healthz").status == 200)
        self.workers[number].finish(0, signal.SIGTERM)
        self.workers[number] = self._start()

    def _freeze(self, number):
        """Suspend a worker while other faults go on. It wakes as a zombie, perhaps inside a transaction."""
        self._wait_until(lambda: not self.frozen and self.workers[number].is_ready())
        self._feed(self.rng.uniform(0.1, 0.5))
        self.workers[number].popen.send_signal(signal.SIGSTOP)
        self.frozen[self.workers[number]] = time.monotonic() + FREEZE_S

    def _join_during_restore(self, number):
        """An open transaction on the state topic, as a dead worker leaves, holds the restores up until the join."""
        self._wait_until(self._are_all_ready)
        with KafkaProducer(
            bootstrap_servers=self.service.broker.address, transactional_id="blocker", transaction_timeout_ms=600_000
        ) as blocker:
            blocker.init_transactions()
            blocker.begin_transaction()
            for partition in range(PARTITIONS):
                blocker.send(f"{self.service.group}.state", b"aborted", b"aborted", partition=partition).get(HANG_S)
            self.workers.pop(number).finish(0, signal.SIGTERM)
            self._wait_until(lambda: any("restoring" in worker.get("/readyz").text for worker in self.workers))
            joins = self.seen("during a restore")
            self.workers.append(self._start())
            self._wait_until(lambda: self.seen("during a restore") > joins)
            blocker.abort_transaction()

    def _restart_broker(self, _):
        """Restart a broker that leads partitions, and may coordinate the group and transactions."""
        self._wait_until(self.service.broker.is_balanced)
        self.service.broker.restart_one(self.rng.choice([signal.SIGKILL, signal.SIGTERM]))

    def _start(self):
        self.started.append(self.service.start("run", kafka__client=self.rng.choice(self.clients), **TIMEOUTS))
        return self.started[-1]

    def _awake(self):
        return [worker for worker in self.workers if worker not in self.frozen]

    def _are_all_ready(self):
        return not self.frozen and all(worker.is_ready() for worker in self.workers)

    def _wait_until(self, condition):
        def feed_and_look():
            self._feed(FEED_STEP_S)
            return condition()

        wait_for(feed_and_look)

    def _feed(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self._send(int(READINGS_PER_S * FEED_STEP_S))
            self._wake_the_frozen()
            time.sleep(FEED_STEP_S)

    def _send(self, count):
        rows = self.readings.rows[self.sent : self.sent + count]
        table = readings_table(Readings(self.readings.meter_ids, rows))
        self._producer.send([keyed_messages(table, self.service.topics["readings"], self._partitioner)])
        self.sent += len(rows)

    def _wake_the_frozen(self):
        for worker, wakes_at in list(self.frozen.items()):
            if wakes_at < time.monotonic():
                worker.popen.send_signal(signal.SIGCONT)
                del self.frozen[worker]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--client", choices=[*CLIENTS, "mixed"], default="mixed")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="Leave the logs and the broker's data here")
    arguments = parser.parse_args()
    kinds = np.resize(list(Counter(KINDS).elements()), arguments.faults)
    kinds = np.random.default_rng(arguments.seed).permutation(kinds).tolist()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        with Pair(folder) as brokers, Service(brokers, folder, CLIENTS[0], PARTITIONS) as service:
            clients = CLIENTS if arguments.client == "mixed" else [arguments.client]
            run = FaultRun(service, clients, arguments.seed, len(kinds))
            got, wanted = run.run(kinds)
        print(f"{dict(Counter(kinds))}; {run.sent:,} readings; {len(got):,} forecasts of {len(wanted):,}")
        print(f"{run.seen('during a restore')} rebalances during a restore; {run.seen('done again')} fenced commits")
        assert_same_forecasts(got, wanted)
        print("none missing, none doubled, all equal")


if __name__ == "__main__":
    main()
