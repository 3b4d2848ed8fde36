"""A benchmark's own command line, and commands of metercast under a stopwatch."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

PEERS = Path(__file__).parent / "peers"
PEER_JOBS = ("reading", "hour")  # A peer forecasts after each reading, or after each hour.

BYTES_PER_MAXRSS = 1 if sys.platform == "darwin" else 1000


def new_parser(description: str | None) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)


class Run(NamedTuple):
    seconds: float
    peak_mb: float

    def report(self, name: str, count: int, unit: str = "readings") -> str:
        rate = count / self.seconds
        return f"{name}: {count:,} {unit} in {self.seconds:.1f} s, {rate:,.0f} a second, {self.peak_mb:,.0f} MB"


def metercast(*arguments: object) -> Run:
    """Run a command in a new process, and measure it from start to exit. End the benchmark if it fails."""
    command = [sys.executable, "-m", "metercast", *map(str, arguments)]
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - began
    if status != 0:
        sys.exit(f"failed: {' '.join(command)}")
    return Run(seconds, peak_mb=usage.ru_maxrss * BYTES_PER_MAXRSS / 1e6)


def simulate_file(path: Path, meters: int, days: int, minutes: int = 15) -> int:
    """Write simulated readings of this many minutes each, and return their number."""
    metercast("simulate", "--meters", meters, "--days", days, "--interval", f"{minutes}min", "--output", path)
    return meters * days * 24 * 60 // minutes


def printed_number(peer: subprocess.Popen[bytes]) -> float:
    """Wait for a peer's process, and return the one number that it printed."""
    output, _ = peer.communicate()
    return float(output)
