"""Cutting outgoing messages into portions, after each of which a producer waits for the broker.

Neither client would hold back by itself in time.
"""

from collections.abc import Iterable, Iterator

from metercast.stream.transport.interface import Outgoing

# A portion ends once it has reached either of these.
UNSENT_MESSAGES = 50_000
UNSENT_BYTES = 32 << 20


def in_portions(batches: Iterable[Outgoing]) -> Iterator[list[Outgoing]]:
    """Yield the messages in portions that a producer may hold unsent. The last portion may be empty."""
    portion: list[Outgoing] = []
    messages = 0
    size = 0
    for batch in batches:
        for first in range(0, len(batch.partitions), UNSENT_MESSAGES):
            piece = batch.cut(slice(first, first + UNSENT_MESSAGES))
            portion.append(piece)
            messages += len(piece.keys)
            size += sum(map(len, filter(None, piece.values)))
            if messages >= UNSENT_MESSAGES or size >= UNSENT_BYTES:
                yield portion
                portion = []
                messages = 0
                size = 0
    yield portion
