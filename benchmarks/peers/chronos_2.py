"""Chronos-2's next hour, from the same three weeks. usage: python chronos_2.py LOADS.npy DEVICE"""

import sys
import time

import numpy as np
import torch
from chronos import Chronos2Pipeline

loads = np.load(sys.argv[1])
pipeline = Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map=sys.argv[2])


def rate(batch_size):
    contexts = torch.from_numpy(loads[:batch_size, None])
    began = time.perf_counter()
    count = 0
    while (seconds := time.perf_counter() - began) < 4:
        pipeline.predict_quantiles(contexts, 1, [0.1, 0.5, 0.9], batch_size=batch_size)
        count += batch_size
    return count / seconds


rate(8)
print(max(map(rate, (16, 64, 256))))
