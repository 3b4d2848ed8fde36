"""`run` on a real broker, for 15-minute meters with full history and one reading a message: rate, memory and restore.

usage: python -m benchmarks.service [--meters 100000] [--hours 4] [--client NAME]... [--processes 1] [--peers PYTHON]

The rate is over a backlog, from the first commit to the last. PYTHON is an interpreter that has Quix Streams and river,
which then gets the same topic and as many processes.
"""

import re
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks import fleet
from benchmarks.cluster import ADDRESS, POLL_S, Worker, cluster, give_history, publish, worker
from benchmarks.commands import PEER_JOBS, PEERS, new_parser, printed_number

CLIENTS = ["kafka-python", "confluent"]
STAGES = ("decode", "step", "commit")


def total(workers: list[Worker], name: str) -> float:
    return sum(running.metrics().get(name, 0) for running in workers)


def wait_for_readings(workers: list[Worker], count: int) -> float:
    """Wait until the workers have committed this many readings, and return how many they have."""
    while True:
        committed = total(workers, "readings_total")
        if committed >= count:
            return committed
        time.sleep(POLL_S)


def measure_rate(client: str, meters: int, readings: int, processes: int, scratch: Path) -> None:
    """Let workers read the whole backlog. Each client has a consumer group of its own name."""
    with ExitStack() as stack:
        workers = [
            stack.enter_context(worker(client, client, scratch, number, processes)) for number in range(processes)
        ]
        untimed = wait_for_readings(workers, 1)
        began = time.perf_counter()
        wait_for_readings(workers, readings)
        rate = (readings - untimed) / (time.perf_counter() - began)

        stage_us = {stage: 1e6 * total(workers, f"stage_seconds_sum:{stage}") / readings for stage in STAGES}
        stages = ", ".join(f"{stage} {microseconds:.1f}" for stage, microseconds in stage_us.items())
        print(f"run, {client}: {rate:,.0f} readings a second; µs each: {stages}")
        print(f"  {sum(running.resident_mb() for running in workers):,.0f} MB with {meters:,} meters")


def measure_restore(client: str, meters: int, scratch: Path) -> None:
    """Start the client's worker again, and print what its log says about restoring the state."""
    with worker(client, client, scratch) as running:
        running.wait_for("meters", meters)
        last_restore = re.findall("restored.*", running.log.read_text())[-1]
        print(f"  {last_restore}; {running.resident_mb():,.0f} MB")


def measure_quix(python: Path, meters: int, processes: int, scratch: Path) -> None:
    for job in PEER_JOBS:
        command = [python, PEERS / "quix.py", ADDRESS, str(meters), job]
        peers = [subprocess.Popen(command, cwd=scratch, stdout=subprocess.PIPE) for _ in range(processes)]
        rate = sum(printed_number(peer) for peer in peers)
        print(f"Quix Streams, a forecast each {job}: {rate:,.0f} readings a second")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--meters", type=int, default=100_000)
    parser.add_argument("--hours", type=int, default=4)
    parser.add_argument("--client", choices=CLIENTS, action="append")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--peers", type=Path)
    arguments = parser.parse_args()
    meters = arguments.meters
    processes = arguments.processes
    quarters = 4 * arguments.hours
    with cluster() as scratch:
        publish(fleet.readings(meters, range(quarters)))
        for client in arguments.client or CLIENTS:
            give_history(client, meters, scratch)
            measure_rate(client, meters, meters * quarters, processes, scratch)
            if processes == 1:
                measure_restore(client, meters, scratch)
        if arguments.peers:
            measure_quix(arguments.peers, meters, processes, scratch)


if __name__ == "__main__":
    main()
