"""A model on disk: `model.json` and `weights.safetensors`."""

import hashlib
import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import safetensors.numpy
import torch

from metercast.models.interface import TrainableModel
from metercast.models.registry import ARCHITECTURES, PRETRAINED, build
from metercast.models.settings import PreprocessingSettings
from metercast.stream.errors import InputError

FORMAT = 1
CARD = "model.json"
WEIGHTS = "weights.safetensors"
MAX_CAUSE_CHARACTERS = 200  # PyTorch lists every weight that does not fit.


class _Header(msgspec.Struct):
    """The part of a card that every format has."""

    format: int


class Card(_Header, omit_defaults=True):
    """The content of `model.json`."""

    architecture: str
    settings: dict[str, Any]
    training: dict[str, Any]  # the span, the data and the scores; for people to read
    preprocessing: dict[str, Any] = {}


class SavedModel(NamedTuple):
    card: Card
    model: TrainableModel

    def on(self, device: torch.device) -> TrainableModel:
        """Move the model to the device, and return it."""
        return self.model.on(device)


def folder_of(name_or_folder: str) -> Path:
    """Return the folder of the shipped model of this name. Anything but a name from the registry is a path."""
    if name_or_folder in ARCHITECTURES:
        return PRETRAINED / name_or_folder
    return Path(name_or_folder)


def needs_training(name_or_folder: str) -> bool:
    """Return whether this names a model that ships without weights."""
    return name_or_folder in ARCHITECTURES and not (folder_of(name_or_folder) / CARD).is_file()


def load_model(name_or_folder: str) -> SavedModel:
    """Load a model onto the CPU. Raise InputError if it is missing, untrained, damaged or of a later version."""
    if needs_training(name_or_folder):
        raise InputError(
            f"model: {name_or_folder} ships untrained; pass a folder written by "
            f"`metercast train --model {name_or_folder}` (as ./{name_or_folder} if it has this name)"
        )
    folder = folder_of(name_or_folder)
    if not (folder / CARD).is_file():
        raise InputError(
            f"model: {name_or_folder!r} is neither a name from `metercast models` nor a folder with {CARD}"
        )
    try:
        card_bytes = (folder / CARD).read_bytes()
        weights_bytes = (folder / WEIGHTS).read_bytes()
        card = _parse_card(card_bytes, folder)
        model = _restore_model(card, weights_bytes)
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, safetensors.SafetensorError) as error:
        cause = " ".join(str(error).split())[:MAX_CAUSE_CHARACTERS]
        raise InputError(f"{folder}: the model is damaged: {cause}") from None
    return SavedModel(card, model)


def _parse_card(card_bytes: bytes, folder: Path) -> Card:
    card_format = msgspec.json.decode(card_bytes, type=_Header).format
    if card_format != FORMAT:
        raise InputError(f"{folder}: it has format {card_format} and this version reads {FORMAT}; upgrade metercast")
    card = msgspec.json.decode(card_bytes, type=Card)
    if card.architecture not in ARCHITECTURES:
        raise InputError(f"{folder}: this version has no model called {card.architecture!r}; upgrade metercast")
    return card


def _restore_model(card: Card, weights_bytes: bytes) -> TrainableModel:
    options = msgspec.convert(card.settings, ARCHITECTURES[card.architecture].options)
    # Tensors on the meta device take no memory, so absurd sizes in the card cost nothing.
    with torch.device("meta"):
        model = build(card.architecture, options, PreprocessingSettings(**card.preprocessing))
    weights = safetensors.numpy.load(weights_bytes)
    if any(np.isnan(array).any() for array in weights.values()):
        raise ValueError("some weights are not numbers")
    model.restore(weights)
    model.name = versioned_name(card.architecture, weights_bytes)
    return model


def encode_weights(model: TrainableModel) -> bytes:
    """Return the content of `weights.safetensors`."""
    return safetensors.numpy.save({name: array.copy(order="C") for name, array in model.weights().items()})


def versioned_name(architecture: str, weights_bytes: bytes) -> str:
    """Return the name that a model's forecasts carry: its architecture, and the start of its weights' hash."""
    return f"{architecture}@{hashlib.sha256(weights_bytes).hexdigest()[:6]}"


def check_destination(folder: Path) -> None:
    """Make sure that a model can be saved here without harm to other files, and create the parent folders."""
    if folder.exists():
        holds_only_a_model = folder.is_dir() and all(path.name in (CARD, WEIGHTS) for path in folder.iterdir())
        if not holds_only_a_model:
            raise InputError(f"{folder}: this holds something other than a model; choose a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)


def save_model(folder: Path, card: Card, model: TrainableModel) -> None:
    """Write the model's folder. Both files are complete before either replaces an older one."""
    check_destination(folder)
    folder.mkdir(exist_ok=True)
    real_folder = folder.resolve()
    scratch = real_folder.with_name(f".{real_folder.name}.{os.getpid()}.partial")
    scratch.mkdir()
    try:
        (scratch / WEIGHTS).write_bytes(encode_weights(model))
        (scratch / CARD).write_bytes(msgspec.json.format(msgspec.json.encode(card)) + b"\n")
        for name in (WEIGHTS, CARD):
            shutil.move(scratch / name, folder / name)
    finally:
        shutil.rmtree(scratch)
