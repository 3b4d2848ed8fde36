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


class _Header(msgspec.Struct):
    format: int


class Card(_Header, omit_defaults=True):
    architecture: str
    settings: dict[str, Any]
    training: dict[str, Any]  # the span, the data and the scores; for people to read
    preprocessing: dict[str, Any] = {}


class SavedModel(NamedTuple):
    card: Card
    model: TrainableModel

    def on(self, device: torch.device) -> TrainableModel:
        return self.model.on(device)


def needs_training(name_or_folder: str) -> bool:
    return name_or_folder in ARCHITECTURES and not (folder_of(name_or_folder) / CARD).is_file()


def folder_of(name_or_folder: str) -> Path:
    return PRETRAINED / name_or_folder if name_or_folder in ARCHITECTURES else Path(name_or_folder)


def load_model(name_or_folder: str) -> SavedModel:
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
        text = (folder / CARD).read_bytes()
        weights = (folder / WEIGHTS).read_bytes()
        if (version := msgspec.json.decode(text, type=_Header).format) != FORMAT:
            raise InputError(f"{folder}: it has format {version} and this version reads {FORMAT}; upgrade metercast")
        card = msgspec.json.decode(text, type=Card)
        if card.architecture not in ARCHITECTURES:
            raise InputError(f"{folder}: this version has no model called {card.architecture!r}; upgrade metercast")
        options = msgspec.convert(card.settings, ARCHITECTURES[card.architecture].options)
        with torch.device("meta"):  # so that absurd sizes in the card cost nothing
            model = build(card.architecture, options, PreprocessingSettings(**card.preprocessing))
        arrays = safetensors.numpy.load(weights)
        if any(np.isnan(array).any() for array in arrays.values()):
            raise ValueError("some weights are not numbers")
        model.restore(arrays)
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{folder}: the model is damaged: {' '.join(str(error).split())[:200]}") from None
    model.name = versioned_name(card.architecture, weights)
    return SavedModel(card, model)


def weights_file(model: TrainableModel) -> bytes:
    return safetensors.numpy.save({name: array.copy("C") for name, array in model.weights().items()})


def versioned_name(architecture: str, weights: bytes) -> str:
    return f"{architecture}@{hashlib.sha256(weights).hexdigest()[:6]}"


def check_destination(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and {path.name for path in folder.iterdir()} <= {CARD, WEIGHTS}):
        raise InputError(f"{folder}: this holds something other than a model; choose a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)


def save_model(folder: Path, card: Card, model: TrainableModel) -> None:
    """Both files are complete before either replaces an older one."""
    check_destination(folder)
    folder.mkdir(exist_ok=True)
    scratch = folder.resolve().with_name(f".{folder.resolve().name}.{os.getpid()}.partial")
    scratch.mkdir()
    try:
        (scratch / WEIGHTS).write_bytes(weights_file(model))
        (scratch / CARD).write_bytes(msgspec.json.format(msgspec.json.encode(card)) + b"\n")
        for name in (WEIGHTS, CARD):
            shutil.move(scratch / name, folder / name)
    finally:
        shutil.rmtree(scratch)
