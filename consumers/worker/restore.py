"""Taking over a partition: its state from the state topic, and the offset at which to go on."""

import logging
import re
import time
from collections.abc import Callable

from metercast.stream.errors import InputError, ServiceError
from metercast.stream.state.journal import Journal
from metercast.stream.state.rebuild import Rebuild, incomplete
from metercast.stream.state.records import Meaning
from metercast.stream.transport.interface import Client, Commit, TransportError
from metercast.stream.transport.settings import KafkaSettings

log = logging.getLogger(__name__)

ASK_S = 1


def settled_commit(client: Client, kafka: KafkaSettings, topic: str, partition: int) -> Commit | None:
    """Waits out a predecessor's last transaction."""
    deadline = time.monotonic() + kafka.patience_s
    while time.monotonic() < deadline:
        try:
            return client.committed(topic, partition, 3 * ASK_S)
        except TimeoutError:
            time.sleep(0.1)
    raise TransportError(
        f"Kafka did not give the group's offset for partition {partition}; if the broker is up and this repeats, "
        "look for a hanging transaction with kafka-transactions.sh find-hanging"
    )


def _read_note(commit: Commit | None) -> tuple[int | None, int]:
    """The count of state records at that commit, and where to start reading them. Kafka's tools leave no note."""
    match = re.fullmatch(r"(\d{1,18}):(\d{1,18})", commit.note if commit else "")
    return (int(match[1]), int(match[2])) if match else (None, 0)


def is_current(journal: Journal, commit: Commit | None) -> bool:
    """Whether nobody has committed since this state."""
    return _read_note(commit)[0] == journal.ledger.count


def restore(
    client: Client,
    state_topic: str,
    partition: int,
    commit: Commit | None,
    meaning: Meaning,
    on_batch: Callable[[], None] = lambda: None,
) -> Journal:
    """`commit` must be a settled one."""
    (count, first) = _read_note(commit)
    rebuild = Rebuild(meaning)
    stored = client.offsets(state_topic, [partition])[partition]
    try:
        for _, messages in client.read(state_topic, {partition: range(max(stored.start, first), stored.stop)}):
            for key, value, offset in zip(*messages, strict=True):
                rebuild.add(offset, key, value)
            on_batch()
        journal = rebuild.finish()
        if journal.ledger.count < (count or 0):
            raise incomplete()
    except InputError as error:
        raise InputError(f"{state_topic}, partition {partition}: {error}") from None
    return journal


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
        raise ServiceError(
            f"{where}: the topic is shorter than when it was last read; "
            "move the meters to a new group with `metercast state export` and `import --from-start`"
        )
    return offset
