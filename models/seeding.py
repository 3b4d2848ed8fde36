"""Seeded draws that leave PyTorch's global generators as the caller had them."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from metercast.models.devices import CPU


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Make PyTorch's draws on the CPU and on `device` follow the seed, and put the generators back afterwards.

    Initial weights and dropout take no generator as an argument. `torch.manual_seed` would also seed every other GPU.
    """
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
