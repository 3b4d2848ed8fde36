"""Where networks run."""

import torch

from metercast.stream.errors import InputError

CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    """Return the device that the setting `auto`, `cpu` or `cuda` stands for on this machine."""
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError("device: cuda was asked for, but PyTorch finds no GPU; use --device auto or cpu")
    return CPU
