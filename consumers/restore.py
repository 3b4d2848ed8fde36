"""Taking over partitions: their state from the state topic, and the offset at which to go on."""

import logging
from collections.abc import Collection

from stream.errors import InputError, ServiceError
from stream.journal import Journal
from stream.transport.interface import Client

log = logging.getLogger(__name__)


def restore(
    client: Client, state_topic: str, partitions: Collection[int], meaning: dict[str, str | int]
) -> dict[int, Journal]:
    """Call this after asking for the committed offsets, which waits out a predecessor's last transaction."""
    live: dict[int, dict[bytes, bytes]] = {partition: {} for partition in partitions}
    for partition, messages in client.read(state_topic, client.offsets(state_topic, partitions)):
        for message in messages:
            if message.value is None:
                live[partition].pop(message.key or b"", None)
            else:
                live[partition][message.key or b""] = message.value
    journals = {partition: Journal(meaning) for partition in partitions}
    for partition, journal in journals.items():
        try:
            journal.restore(live.pop(partition))
        except InputError as error:
            raise InputError(f"{state_topic}, partition {partition}: {error}") from None
    return journals


def starting_offset(where: str, stored: int | None, committed: int | None, available: range) -> int:
    """State and offset commit together, so they differ only if the offset expired or someone moved it."""
    if committed is not None and committed != stored:
        if stored is None or committed > stored:
            log.warning("%s: the group's offset is ahead of its state; earlier readings stay unused", where)
        else:
            log.warning("%s: the group's offset was moved back; keeping to the state, so that nothing doubles", where)
    offset = max((known for known in (stored, committed) if known is not None), default=available.start)
    if offset < available.start:
        raise ServiceError(
            f"{where}: {available.start - offset} messages were deleted before they were read; "
            "to go on without them, reset the group's offsets to the earliest"
        )
    if offset > available.stop:
        raise ServiceError(f"{where}: the topic is shorter than when it was last read; use a new kafka.group_id")
    return offset
