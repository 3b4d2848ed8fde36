"""How large a message may be, so that no single one can exhaust a worker's memory or its stack."""

import re

import numpy as np

from metercast.consumers.messages.schema import Unusable

MAX_MESSAGE_BYTES = 4 << 20
MAX_READINGS = 50_000  # in one message
MAX_NESTING = 32

_JSON_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)


def check_length(value: bytes) -> None:
    """Refuse a message of any format that has too many bytes."""
    if len(value) > MAX_MESSAGE_BYTES:
        raise Unusable("too_large", f"the message has more than {MAX_MESSAGE_BYTES:,} bytes")


def check_json_size(value: bytes) -> None:
    """Refuse a JSON message that has too many bytes, or is nested too deep."""
    check_length(value)
    if count_opening_brackets(value) > MAX_NESTING and _depth(value) > MAX_NESTING:
        raise Unusable("too_large", f"the message is nested more than {MAX_NESTING} deep")


def count_opening_brackets(json: bytes) -> int:
    """Count [ and {, even within strings. This is quick, and the nesting cannot be deeper."""
    return json.count(b"[") + json.count(b"{")


def _depth(json: bytes) -> int:
    characters = np.frombuffer(_JSON_STRING.sub(b"", json), np.uint8)
    opens = (characters == ord("[")) | (characters == ord("{"))
    closes = (characters == ord("]")) | (characters == ord("}"))
    depths = (opens.astype(int) - closes).cumsum()
    return int(depths.max(initial=0))
