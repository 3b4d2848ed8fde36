"""Reading the detour topic into the inboxes of some homes."""

import logging
from collections.abc import Mapping

from metercast.consumers.offsets import read_some
from metercast.consumers.worker.restore import ASK_S
from metercast.consumers.worker.routing.inbox import Inbox
from metercast.consumers.worker.routing.mail import Mail, opened
from metercast.stream.state.detour import Detour
from metercast.stream.state.note import DetourNote, OffsetNote
from metercast.stream.transport.clients import listed
from metercast.stream.transport.interface import Client, Topic

log = logging.getLogger(__name__)

READ_BYTES = 32 << 20  # of mail at a time, shared among the homes


def status_in(topic: Topic, stored: Detour) -> Detour:
    """Return the stored status, less its offsets if they belong to a detour topic that has since been deleted."""
    if stored.topic_id == topic.id:
        return stored
    if stored.stray_at:
        log.warning("the detour topic was deleted, and with it any readings that were on their way through it")
    return Detour(topic.id, stray_at=stored.stray_at, purge_before=stored.purge_before)


def committed_note(client: Client, topic: str, home: int, detour: Topic) -> DetourNote:
    """Return how far the home is known to have come with its mail. `topic` is the readings topic."""
    try:
        commit = client.committed(topic, home, ASK_S)
    except TimeoutError:
        return DetourNote()
    note = OffsetNote.decode(commit.note) if commit else None
    return note.detour if note and note.detour.topic_id == detour.id else DetourNote()


def whole_inbox(client: Client, topic: str, home: int, stored: Detour, sources: int) -> Inbox:
    """Return all that a home has left undone, for a command that runs in place of the workers."""
    inboxes = {home: Inbox(status_in(listed(client, topic), stored), sources, now=0)}
    available = client.offsets(topic, [home])
    while inboxes[home].position < available[home].stop:
        read_mail(client, topic, inboxes, available, now=0)
    return inboxes[home]


def read_mail(
    client: Client, topic: str, inboxes: Mapping[int, Inbox], available: Mapping[int, range], now: float
) -> list[Mail]:
    """Give each inbox some or all of its unread mail among the available offsets, and return that mail."""
    spans = {}
    for home, span in available.items():
        inbox = inboxes[home]
        if inbox.position < span.start and inbox.expects_mail:
            log.warning("%s, partition %d: records expired unread, with any readings in them", topic, home)
        spans[home] = range(max(inbox.position, span.start), span.stop)
    found = []
    for home, messages in read_some(client, topic, spans, READ_BYTES // max(len(spans), 1)):
        for offset, value in zip(messages.offsets, messages.values, strict=True):
            if (mail := opened(value)) and (whole := inboxes[home].add(offset, mail, now)):
                found.append(whole)
    for home, span in spans.items():
        inboxes[home].position = max(span.start, span.stop)
    return found
