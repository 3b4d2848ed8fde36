"""`run` on a real broker, for 15-minute meters with full history and one reading a message: rate, memory and restore.

usage: python -m benchmarks.service [--meters 100000] [--hours 4] [--client NAME]... [--peers PYTHON]

The rate is over whole hours of a backlog, once every partition is restored. PYTHON is an interpreter that has Quix
Streams and river, which then gets the same topic.
"""

import argparse
import re
import subprocess
import time
from pathlib import Path

from benchmarks import fleet
from benchmarks.cluster import ADDRESS, cluster, give_history, publish, worker

CLIENTS = ["kafka-python", "confluent"]
STAGES = ("decode", "step", "commit")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--meters", type=int, default=100_000)
    parser.add_argument("--hours", type=int, default=4)
    parser.add_argument("--client", choices=CLIENTS, action="append")
    parser.add_argument("--peers", type=Path)
    arguments = parser.parse_args()
    meters, count = arguments.meters, arguments.meters * arguments.hours * 4
    with cluster() as scratch:
        publish(fleet.readings(meters, range(4 * arguments.hours)))
        for client in arguments.client or CLIENTS:
            give_history(client, meters, scratch)
            with worker(client, client, scratch) as running:
                first = running.wait_for("readings_total", 1)
                began, last = time.perf_counter(), running.wait_for("readings_total", count)
                seconds = time.perf_counter() - began
                done = count - first["readings_total"]
                stages = ", ".join(
                    f"{stage} {last[f'stage_seconds_sum:{stage}'] / count * 1e6:.1f}" for stage in STAGES
                )
                print(f"run, {client}: {done / seconds:,.0f} readings a second; µs each: {stages}")
                print(f"  {last['process_resident_memory_bytes'] / 1e6:,.0f} MB with {meters:,} meters")
            with worker(client, client, scratch) as running:
                resident = running.wait_for("meters", meters)["process_resident_memory_bytes"]
                print(f"  {re.findall('restored.*', running.log.read_text())[-1]}; {resident / 1e6:,.0f} MB")
        for job in ("reading", "hour") if arguments.peers else ():
            script = Path(__file__).parent / "peers/quix.py"
            subprocess.run([arguments.peers, script, ADDRESS, str(meters), job], cwd=scratch, check=True)


if __name__ == "__main__":
    main()
