"""Running a command of metercast under a stopwatch."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Run(NamedTuple):
    seconds: float
    peak_mb: float

    def report(self, name: str, count: int, unit: str = "readings") -> str:
        rate = count / self.seconds
        return f"{name}: {count:,} {unit} in {self.seconds:.1f} s, {rate:,.0f} a second, {self.peak_mb:,.0f} MB"


def metercast(*arguments: object) -> Run:
    began = time.perf_counter()
    command = [sys.executable, "-m", "metercast", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    return Run(time.perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
