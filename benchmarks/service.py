"""`run` on a real broker, for 15-minute meters with full history and one reading a message: rate, memory and restore.

usage: python -m benchmarks.service [--meters 100000] [--hours 4] [--client NAME]... [--processes 1] [--peers PYTHON]

The rate is over a backlog, from the first commit to the last. PYTHON is an interpreter that has Quix Streams and river,
which then gets the same topic and as many processes.
"""

import argparse
import re
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks import fleet
from benchmarks.cluster import ADDRESS, Worker, cluster, give_history, publish, worker

CLIENTS = ["kafka-python", "confluent"]
STAGES = ("decode", "step", "commit")


def total(workers: list[Worker], name: str) -> float:
    return sum(each.metrics().get(name, 0) for each in workers)


def when_read(workers: list[Worker], count: int) -> tuple[float, float]:
    while (done := total(workers, "readings_total")) < count:
        time.sleep(0.2)
    return done, time.perf_counter()


def measure(client: str, meters: int, count: int, processes: int, scratch: Path) -> None:
    give_history(client, meters, scratch)
    with ExitStack() as stack:
        workers = [stack.enter_context(worker(client, client, scratch, n, processes)) for n in range(processes)]
        (first, began) = when_read(workers, 1)
        (_, ended) = when_read(workers, count)
        stages = ", ".join(f"{name} {total(workers, f'stage_seconds_sum:{name}') / count * 1e6:.1f}" for name in STAGES)
        print(f"run, {client}: {(count - first) / (ended - began):,.0f} readings a second; µs each: {stages}")
        print(f"  {total(workers, 'process_resident_memory_bytes') / 1e6:,.0f} MB with {meters:,} meters")
    if processes == 1:
        with worker(client, client, scratch) as running:
            resident = running.wait_for("meters", meters)["process_resident_memory_bytes"]
            print(f"  {re.findall('restored.*', running.log.read_text())[-1]}; {resident / 1e6:,.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--meters", type=int, default=100_000)
    parser.add_argument("--hours", type=int, default=4)
    parser.add_argument("--client", choices=CLIENTS, action="append")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--peers", type=Path)
    arguments = parser.parse_args()
    meters = arguments.meters
    processes = arguments.processes
    with cluster() as scratch:
        publish(fleet.readings(meters, range(4 * arguments.hours)))
        for client in arguments.client or CLIENTS:
            measure(client, meters, meters * arguments.hours * 4, processes, scratch)
        for job in ("reading", "hour") if arguments.peers else ():
            command = [arguments.peers, Path(__file__).parent / "peers/quix.py", ADDRESS, str(meters), job]
            peers = [subprocess.Popen(command, cwd=scratch, stdout=subprocess.PIPE) for _ in range(processes)]
            rate = sum(float(peer.communicate()[0]) for peer in peers)
            print(f"Quix Streams, a forecast each {job}: {rate:,.0f} readings a second")


if __name__ == "__main__":
    main()
