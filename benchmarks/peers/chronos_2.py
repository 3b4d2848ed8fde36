"""Chronos-2's next hour, from the same three weeks. It prints the windows a second at its best batch size.

usage: python chronos_2.py LOADS.npy DEVICE
"""

import sys
import time

import numpy as np
import torch
from chronos import Chronos2Pipeline

SECONDS = 4
WARM_UP_BATCH_SIZE = 8
BATCH_SIZES = (16, 64, 256)
QUANTILES = [0.1, 0.5, 0.9]


def windows_a_second(pipeline: Chronos2Pipeline, loads: np.ndarray, batch_size: int) -> float:
    contexts = torch.from_numpy(loads[:batch_size, None])
    began = time.perf_counter()
    seconds = 0.0
    windows = 0
    while seconds < SECONDS:
        pipeline.predict_quantiles(contexts, 1, QUANTILES, batch_size=batch_size)
        windows += batch_size
        seconds = time.perf_counter() - began
    return windows / seconds


def main(loads_path: str, device: str) -> None:
    loads = np.load(loads_path)
    pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map=device)
    windows_a_second(pipeline, loads, WARM_UP_BATCH_SIZE)
    print(max(windows_a_second(pipeline, loads, batch_size) for batch_size in BATCH_SIZES))


if __name__ == "__main__":
    main(*sys.argv[1:])
