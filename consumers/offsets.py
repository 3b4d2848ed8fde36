"""Keeping one's place in a topic."""

import logging
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from itertools import accumulate

from metercast.stream.errors import ServiceError
from metercast.stream.transport.interface import Client, Messages, Topic, TransportError

log = logging.getLogger(__name__)


class CutShort(TransportError):
    """A partition ends before what was committed. A broker says so until it learns that it has lost the lead."""

    def __init__(self, where: str) -> None:
        super().__init__(f"{where} is shorter than it was; if this lasts, the brokers have lost messages")


def is_replaced(where: str, topic: Topic, available: range, stored_id: str, stored_offset: int | None) -> bool:
    """True, with a warning, if an offset was stored for an earlier topic. The new one must be read from its start.

    Version 0.2 stored no id, and some brokers have none. Then only a topic that is too short gives itself away.
    """
    if stored_offset is None:
        return False
    replaced = stored_id != topic.id if stored_id and topic.id else stored_offset > available.stop
    if replaced:
        log.warning("%s: this is not the topic that was read before, so it is read from its start", where)
    return replaced


def check_available(where: str, offset: int, available: range) -> None:
    """Raise an error unless a partition can be read on from this offset with nothing skipped."""
    if offset < available.start:
        raise ServiceError(
            f"{where}: {available.start - offset} messages were deleted before they were read; "
            "to go on without them, reset the group's offsets to the earliest"
        )
    if offset > available.stop:
        raise CutShort(where)


def unread_spans(available: Mapping[int, range], positions: Mapping[int, int]) -> dict[int, range]:
    """Return the offsets that each partition holds from its position on. Without a position, that is all of them."""
    unread = {}
    for partition, span in available.items():
        already_read = max(positions.get(partition, 0) - span.start, 0)
        unread[partition] = span[already_read:]
    return unread


def read_some(client: Client, topic: str, spans: dict[int, range], span_bytes: int) -> Iterator[tuple[int, Messages]]:
    """Read each span up to the message that brings it to `span_bytes`, and cut `spans` to what was read.

    A count of messages is no bound on memory or time, since one message may hold weeks of readings.
    """
    read_bytes = dict.fromkeys(spans, 0)
    for partition, messages in client.read(topic, spans):
        _, *totals = accumulate(messages.sizes, initial=read_bytes[partition])
        last = bisect_left(totals, span_bytes)
        if last < len(totals):
            spans[partition] = range(spans[partition].start, messages.offsets[last] + 1)
            yield partition, messages.take(range(last + 1))
        elif totals:
            read_bytes[partition] = totals[-1]
            yield partition, messages
