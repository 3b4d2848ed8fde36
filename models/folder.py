"""A model on disk: `model.json` and `weights.safetensors`."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch
from torch import nn

from models.inference import NetworkModel
from models.registry import ARCHITECTURES, PRETRAINED
from stream.errors import InputError

FORMAT = 1
CARD, WEIGHTS = "model.json", "weights.safetensors"


class _Header(msgspec.Struct):
    format: int


class Card(_Header):
    architecture: str
    settings: dict[str, Any]
    training: dict[str, Any]  # the span, the data and the scores; for people to read


@dataclass(frozen=True)
class SavedModel:
    card: Card
    network: nn.Module
    name: str

    def on(self, device: torch.device) -> NetworkModel:
        return NetworkModel(self.name, self.network, device)


def load_model(name_or_folder: str) -> SavedModel:
    folder = PRETRAINED / name_or_folder if name_or_folder in ARCHITECTURES else Path(name_or_folder)
    if not (folder / CARD).is_file():
        raise InputError(f"model: {name_or_folder!r} is neither {' nor '.join(ARCHITECTURES)} nor a folder with {CARD}")
    try:
        text, weights = (folder / CARD).read_bytes(), (folder / WEIGHTS).read_bytes()
        if (version := msgspec.json.decode(text, type=_Header).format) != FORMAT:
            raise InputError(f"{folder}: it has format {version} and this version reads {FORMAT}; upgrade metercast")
        card = msgspec.json.decode(text, type=Card)
        if card.architecture not in ARCHITECTURES:
            raise InputError(f"{folder}: this version has no model called {card.architecture!r}; upgrade metercast")
        architecture = ARCHITECTURES[card.architecture]
        with torch.device("meta"):  # so that absurd sizes in the card cost nothing
            network = architecture.build(msgspec.convert(card.settings, architecture.settings))
        network.load_state_dict(safetensors.torch.load(weights), assign=True)
    except (OSError, RuntimeError, msgspec.MsgspecError, safetensors.SafetensorError) as error:
        raise InputError(f"{folder}: the model is damaged: {' '.join(str(error).split())[:200]}") from None
    return SavedModel(card, network, f"{card.architecture}@{hashlib.sha256(weights).hexdigest()[:6]}")


def check_destination(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and {path.name for path in folder.iterdir()} <= {CARD, WEIGHTS}):
        raise InputError(f"{folder}: this holds something other than a model; choose a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)


def save_model(folder: Path, card: Card, network: nn.Module) -> None:
    """Both files are complete before either replaces an older one."""
    check_destination(folder)
    folder.mkdir(exist_ok=True)
    scratch = folder.resolve().with_name(f".{folder.resolve().name}.{os.getpid()}.partial")
    scratch.mkdir()
    try:
        (scratch / WEIGHTS).write_bytes(safetensors.torch.save({k: v.cpu() for k, v in network.state_dict().items()}))
        (scratch / CARD).write_bytes(msgspec.json.format(msgspec.json.encode(card)) + b"\n")
        for name in (WEIGHTS, CARD):
            shutil.move(scratch / name, folder / name)
    finally:
        shutil.rmtree(scratch)
