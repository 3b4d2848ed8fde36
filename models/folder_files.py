"""Reading and writing the two files of a model's folder, so that a reader gets the old pair or the new one.

A new folder is renamed into place. One that exists may be a mount point or the target of a link, so it stays. There the
new card first waits under a name that is taken from the new weights' checksum. Renaming the weights then changes the
model in one step, since a reader prefers the card that is named after the weights that it has read.
"""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from metercast.models.integrity import checksum
from metercast.stream.errors import InputError

CARD = "model.json"
WEIGHTS = "weights.safetensors"
_UNFINISHED = ".partial"


def holds_a_model(folder: Path) -> bool:
    return (folder / CARD).is_file()


def read_files(folder: Path) -> tuple[bytes, bytes]:
    """Return the content of the card and of the weights."""
    weights_bytes = (folder / WEIGHTS).read_bytes()
    while True:
        try:
            card_bytes = _waiting_card(folder, weights_bytes).read_bytes()
        except FileNotFoundError:
            card_bytes = (folder / CARD).read_bytes()
        present_weights = (folder / WEIGHTS).read_bytes()
        if present_weights == weights_bytes:
            return card_bytes, weights_bytes
        weights_bytes = present_weights


def check_destination(folder: Path) -> None:
    """Make sure that a model can be saved here without harm to other files, and create the parent folders."""
    if folder.exists() and not (folder.is_dir() and all(map(_is_ours, folder.iterdir()))):
        raise InputError(f"{folder}: this holds something other than a model; choose a new folder")
    folder.parent.mkdir(parents=True, exist_ok=True)


def write_files(folder: Path, card_bytes: bytes, weights_bytes: bytes) -> None:
    check_destination(folder)
    folder = folder.resolve()
    if folder.exists():
        _write_into(folder, card_bytes, weights_bytes)
        return
    scratch = _scratch_beside(folder)
    scratch.mkdir()
    try:
        _write_into(scratch, card_bytes, weights_bytes)
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    _sync_names(folder.parent)


def _write_into(folder: Path, card_bytes: bytes, weights_bytes: bytes) -> None:
    waiting_card = _waiting_card(folder, weights_bytes)
    _write_whole(waiting_card, card_bytes)
    _write_whole(folder / WEIGHTS, weights_bytes)
    waiting_card.replace(folder / CARD)
    _sync_names(folder)
    for left_by_a_crash in folder.glob(f".*{_UNFINISHED}"):
        left_by_a_crash.unlink()


def _write_whole(path: Path, content: bytes) -> None:
    """Put the content on the disk before it gets its name. A power cut could otherwise leave a tail of zeros."""
    scratch = _scratch_beside(path)
    try:
        with scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
    _sync_names(path.parent)


def _sync_names(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot do this.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _is_ours(path: Path) -> bool:
    return path.name in (CARD, WEIGHTS) or path.match(f".*{_UNFINISHED}")


def _waiting_card(folder: Path, weights_bytes: bytes) -> Path:
    return folder / f".{CARD}.{checksum(weights_bytes)[:16]}{_UNFINISHED}"


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{_UNFINISHED}")
