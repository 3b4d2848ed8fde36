"""The model step alone: from windows with full history to forecasts, the network's input features included.

usage: python -m benchmarks.model [--device auto] [--horizon 1] [--peers PYTHON]

PYTHON has chronos-forecasting. On a GPU, the step is also timed with its windows already there.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from benchmarks import fleet
from metercast.models.devices import CPU, choose_device
from metercast.models.folder import load_model
from metercast.models.hybrid.batch import to_batch
from metercast.stream.forecasting.features import SCALE

SECONDS = 5


def rate(step: Callable[[], object], windows: int) -> float:
    step()
    began = time.perf_counter()
    count = 0
    while (seconds := time.perf_counter() - began) < SECONDS:
        step()
        count += windows
    return count / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--horizon", type=int, default=1)
    parser.add_argument("--peers", type=Path)
    arguments = parser.parse_args()
    device = choose_device(arguments.device)
    horizon = arguments.horizon
    model = load_model("hybrid").on(device)
    windows = fleet.windows(8192 if device == CPU else 1 << 17)
    ours = rate(lambda: model.predict(windows, horizon), windows.size)
    print(f"{ours:,.0f} windows a second on {device}, {horizon} h ahead")
    if device != CPU:
        batch = to_batch(windows, device)
        some = windows.take(slice(1000))
        resident = rate(lambda: (model.predict_batch(batch, horizon), torch.cuda.synchronize()), windows.size)
        difference = np.abs(model.predict(some, horizon) - load_model("hybrid").on(CPU).predict(some, horizon))
        print(f"{resident:,.0f} from device memory")
        print(f"at most {(difference.max((1, 2)) / some.statistics[:, SCALE]).max():.1e} scales from the CPU's")
    if arguments.peers:
        with tempfile.NamedTemporaryFile(suffix=".npy") as loads:
            np.save(loads.name, windows.load[:256])
            command = [arguments.peers, Path(__file__).parent / "peers/chronos_2.py", loads.name, str(device)]
            theirs = float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        print(f"Chronos-2, at its best batch size: {theirs:,.1f} a second; {ours / theirs:,.0f} times")


if __name__ == "__main__":
    main()
