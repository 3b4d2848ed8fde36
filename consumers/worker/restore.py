"""Taking over a partition: its state from the state topic, and the offset at which to go on."""

import logging
import time
from collections.abc import Callable

from metercast.consumers.offsets import CutShort, check_available
from metercast.stream.errors import InputError
from metercast.stream.state.journal import Journal
from metercast.stream.state.note import OffsetNote
from metercast.stream.state.rebuild import IncompleteState, Rebuild
from metercast.stream.state.records import StateSettings
from metercast.stream.transport.interface import Client, Commit, TransportError
from metercast.stream.transport.settings import KafkaSettings

log = logging.getLogger(__name__)

ASK_S = 1  # The worker's own thread waits this long for the group's offset.
PATIENT_ASK_S = 3
ASK_AGAIN_S = 0.1


def settled_commit(client: Client, kafka: KafkaSettings, topic: str, partition: int) -> Commit | None:
    """Return the group's offset, once a predecessor's last transaction has ended. None if the group has no offset."""
    deadline = time.monotonic() + kafka.patience_s
    while time.monotonic() < deadline:
        try:
            return client.committed(topic, partition, PATIENT_ASK_S)
        except TimeoutError:
            time.sleep(ASK_AGAIN_S)
    raise TransportError(
        f"Kafka did not give the group's offset for partition {partition}; if the broker is up and this repeats, "
        "look for a hanging transaction with kafka-transactions.sh find-hanging"
    )


def is_current(journal: Journal, commit: Commit | None) -> bool:
    """True if the commit's note shows that nobody has written state since this journal."""
    note = _note_of(commit)
    return note is not None and note.record_count == journal.ledger.record_count


def is_outdated(journal: Journal, commit: Commit | None) -> bool:
    """True if the commit's note shows that somebody has. Without a note, neither is known."""
    return _note_of(commit) is not None and not is_current(journal, commit)


def restore(
    client: Client,
    state_topic: str,
    partition: int,
    commit: Commit | None,
    settings: StateSettings,
    on_batch: Callable[[], None] = lambda: None,
) -> Journal:
    """Read a partition's state. `commit` must come from `settled_commit`, so that no transaction is still open."""
    # Without a note, the whole partition is read, and any count of records is believed.
    note = _note_of(commit) or OffsetNote(record_count=0, restore_from=0)
    stored = client.offsets(state_topic, [partition])[partition]
    span = range(max(stored.start, note.restore_from), stored.stop)
    where = f"{state_topic}, partition {partition}"
    rebuild = Rebuild(settings)
    try:
        for _, messages in client.read(state_topic, {partition: span}):
            for offset, key, value in zip(messages.offsets, messages.keys, messages.values, strict=True):
                rebuild.add(offset, key, value)
            on_batch()
        if rebuild.record_count < note.record_count:
            raise CutShort(where) if stored else IncompleteState()
        return rebuild.finish()
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def starting_offset(where: str, stored: int | None, committed: int | None, available: range) -> int:
    """Return the offset to read on from, given the one stored with the state and the one that the group committed.

    The two commit together, so they differ only if the group's expired or someone moved it. The later one counts.
    """
    if committed is not None and committed != stored:
        if stored is None or committed > stored:
            log.warning("%s: the group's offset is ahead of its state; earlier readings stay unused", where)
        else:
            log.warning("%s: the group's offset was moved back; keeping to the state, so that nothing doubles", where)
    offset = max((known for known in (stored, committed) if known is not None), default=available.start)
    check_available(where, offset, available)
    return offset


def _note_of(commit: Commit | None) -> OffsetNote | None:
    return OffsetNote.decode(commit.note) if commit else None
