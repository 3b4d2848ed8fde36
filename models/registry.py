"""The models that have a name. Adding one takes a file and a line here."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from models.hybrid import Hybrid, HybridSettings


class Architecture(NamedTuple):
    summary: str
    settings: type[Any]  # a dataclass
    build: Callable[[Any], nn.Module]


ARCHITECTURES = {
    "hybrid": Architecture("GRU, TCN and attention over three weeks; pretrained; the default", HybridSettings, Hybrid),
}
PRETRAINED = Path(__file__).parent / "pretrained"
