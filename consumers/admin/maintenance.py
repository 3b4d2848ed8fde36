"""Reading and rewriting a group's state while its workers are stopped."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from itertools import islice
from typing import NamedTuple

from metercast.consumers.worker.restore import restore, settled_commit
from metercast.producers.publisher import state_messages
from metercast.stream.errors import InputError
from metercast.stream.state.journal import Entry, Journal
from metercast.stream.transport.clients import connect
from metercast.stream.transport.interface import Client, Commit, Outgoing, TransportError
from metercast.stream.transport.settings import KafkaSettings

LONGEST_TRANSACTION = timedelta(minutes=15)  # that a broker allows by default
BATCH_ENTRIES = 64  # are made and handed to the producer at a time
JOIN_POLL_S = 0.1
MEMBERS_POLL_S = 0.5


class RunningWorkers(InputError):
    def __init__(self, kafka: KafkaSettings) -> None:
        super().__init__(f"the group {kafka.group_id} has running workers; stop them first")


class Rewritten(NamedTuple):
    """A partition's new state. The journal is up to date once the entries have all been taken."""

    partition: int
    journal: Journal
    entries: Iterator[Entry]


@dataclass(frozen=True)
class Maintenance:
    """The only member of a group, which may therefore write all of its state."""

    client: Client
    kafka: KafkaSettings
    topic: str
    membership: object

    def journal(self, partition: int) -> Journal:
        """Restore a partition, under whatever settings it was stored with."""
        commit = settled_commit(self.client, self.kafka, self.topic, partition)
        return restore(self.client, self.kafka.state_topic, partition, commit, settings={})

    def commit(self, rewritten: Iterable[Rewritten]) -> None:
        """Write all the partitions or none, with one in memory at a time."""
        offsets: dict[int, Commit] = {}

        def batches() -> Iterator[Outgoing]:
            for partition, journal, entries in rewritten:
                while batch := list(islice(entries, BATCH_ENTRIES)):
                    yield state_messages(self.kafka.state_topic, partition, batch)
                assert journal.next_offset is not None  # Every stored state has one.
                offsets[partition] = Commit(journal.next_offset, journal.note(journal.ledger).encode())

        with closing(self.client.transactions()) as transactions:
            transactions.commit(batches(), self.topic, offsets, self.membership)


def stored_partition_count(client: Client, kafka: KafkaSettings) -> int:
    count = client.partition_count(kafka.state_topic)
    if count == 0:
        raise InputError(f"the group {kafka.group_id} has no state: there is no topic {kafka.state_topic}")
    return count


def require_stopped(client: Client, kafka: KafkaSettings) -> None:
    """Raise RunningWorkers unless the group is empty. A worker that was killed counts until its session ends."""
    deadline = time.monotonic() + kafka.session_timeout.total_seconds()
    while client.member_count():
        if time.monotonic() > deadline:
            raise RunningWorkers(kafka)
        time.sleep(MEMBERS_POLL_S)


@contextmanager
def sole_member(kafka: KafkaSettings, topic: str) -> Iterator[Maintenance]:
    """Join the group, so that a worker that starts meanwhile waits. Joining would rebalance one that runs."""
    patient = kafka.model_copy(update={"poll_timeout": LONGEST_TRANSACTION, "transaction_timeout": LONGEST_TRANSACTION})
    with closing(connect(patient)) as client, closing(client.subscribe(topic, 1)) as subscription:
        deadline = time.monotonic() + kafka.patience_s + kafka.session_timeout.total_seconds()
        poll = subscription.poll(JOIN_POLL_S)
        while poll.assignment is None:
            if time.monotonic() > deadline:
                raise TransportError(f"could not join the group {kafka.group_id}")
            poll = subscription.poll(JOIN_POLL_S)
        if client.member_count() > 1:
            raise RunningWorkers(kafka)
        yield Maintenance(client, kafka, topic, poll.membership)
