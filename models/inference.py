"""A network as a model of the engine, run in batches on the CPU or a GPU."""

import torch
from torch import nn

from models.batch import to_batch
from stream.arrays import Floats
from stream.errors import InputError
from stream.windows import Windows

CPU_CHUNK = 2048  # windows; larger chunks fall out of the processor's cache


def choose_device(name: str) -> torch.device:
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError("device: cuda was asked for, but PyTorch finds no GPU; use --device auto or cpu")
    return torch.device("cpu")


class NetworkModel:
    def __init__(self, name: str, network: nn.Module, device: torch.device) -> None:
        self.name, self.network, self.device = name, network.to(device).eval(), device

    @torch.inference_mode()
    def predict(self, windows: Windows, horizon: int) -> Floats:
        ahead = torch.arange(horizon, device=self.device)
        chunk = CPU_CHUNK // (1 + horizon // 8) if self.device.type == "cpu" else windows.size
        parts = []
        for first in range(0, windows.size, chunk):
            batch = to_batch(windows.take(slice(first, first + chunk)), self.device)
            parts.append(batch.to_kwh(self.network(batch, ahead)))
        return torch.cat(parts).cpu().numpy()
