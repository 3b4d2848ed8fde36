"""Keeping one's place in a topic that is read whole, outside any consumer group."""

from collections.abc import Mapping


def unread_spans(available: Mapping[int, range], positions: Mapping[int, int]) -> dict[int, range]:
    """Return the offsets that each partition holds from its position on. Without a position, that is all of them."""
    unread = {}
    for partition, span in available.items():
        already_read = max(positions.get(partition, 0) - span.start, 0)
        unread[partition] = span[already_read:]
    return unread
