"""Telling whether a model's files are still as they were written."""

import hashlib
import json
from typing import Any

import numpy as np

from metercast.models.interface import Weights
from metercast.models.point.forest import LEAF, LEFT

CHECKSUMS = "sha256"  # their key in the card

# These limits are for the folders of version 0.2, which have no checksums.
MOST_ZERO_BYTES = 127  # A support vector may end in zeros, but none is this long.
MOST_ZERO_SPLITS = 32


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def with_checksums(card: dict[str, Any], weights_bytes: bytes) -> dict[str, Any]:
    """Return the card with a checksum of the weights' file, and one of its own other values.

    The latter ignores how the text is laid out, since a checkout on Windows may change its line ends.
    """
    values = {key: value for key, value in card.items() if key != CHECKSUMS}
    card_bytes = json.dumps(values, sort_keys=True).encode()
    return values | {CHECKSUMS: {"weights": checksum(weights_bytes), "card": checksum(card_bytes)}}


def verify(card: dict[str, Any], weights_bytes: bytes, weights: Weights) -> None:
    """Raise ValueError if the card or the weights have changed since they were written."""
    if CHECKSUMS not in card:
        if _has_zeroed_tail(weights_bytes, weights):
            raise ValueError("the weights end in zeros, as a copy that was not finished does")
        return
    for part, found in with_checksums(card, weights_bytes)[CHECKSUMS].items():
        if card[CHECKSUMS][part] != found:
            raise ValueError(f"the checksum of its {part} does not match; copy the folder again")


def _has_zeroed_tail(weights_bytes: bytes, weights: Weights) -> bool:
    zero_bytes = len(weights_bytes) - len(weights_bytes.rstrip(b"\0"))
    children = weights.get("learner.children")
    if children is None:
        return zero_bytes > MOST_ZERO_BYTES
    # A forest's file ends in a byte for each node's feature. That is zero for any leaf, but seldom for a split.
    last_nodes = children[::-1][:zero_bytes]
    return int(np.count_nonzero(last_nodes[:, LEFT] != LEAF)) > MOST_ZERO_SPLITS
