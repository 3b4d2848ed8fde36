"""Writing a worker's state again from memory, after the state topic was deleted."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from metercast.consumers.admin.maintenance import LONGEST_TRANSACTION, Maintenance, Rewritten
from metercast.consumers.worker.restore import is_outdated, settled_commit
from metercast.stream.state.journal import Journal
from metercast.stream.transport.clients import connect
from metercast.stream.transport.interface import Client, Commit
from metercast.stream.transport.settings import KafkaSettings


def write_again(
    kafka: KafkaSettings, topic: str, journals: dict[int, Journal], membership: object, on_progress: Callable[[], None]
) -> None:
    """Move each journal into the new state topic, in a transaction of its own, and leave `journals` empty.

    That includes a partition that the group has since given to another worker, which waits for it.
    """
    patient = kafka.model_copy(update={"transaction_timeout": min(kafka.poll_timeout, LONGEST_TRANSACTION)})
    with closing(connect(patient)) as client:
        for partition, journal in list(journals.items()):
            commit = settled_commit(client, kafka, topic, partition)
            if not is_outdated(journal, commit):
                rewritten = _rewritten(client, topic, partition, journal, commit)
                Maintenance(client, kafka, topic, membership).commit([rewritten])
            del journals[partition]
            on_progress()


def _rewritten(client: Client, topic: str, partition: int, journal: Journal, commit: Commit | None) -> Rewritten:
    """Rewrite a copy, so that the journal is still good if the commit fails."""
    status = journal.ledger.status
    copy = Journal(status.settings)
    copy.ledger = replace(journal.ledger)
    next_offset = status.next_offset
    if next_offset is None:
        next_offset = commit.offset if commit else client.offsets(topic, [partition])[partition].start
    return Rewritten(partition, copy, copy.rewrite(journal.store, next_offset))
