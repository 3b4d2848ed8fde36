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

LONGEST = timedelta(minutes=15)  # transaction that a broker allows by default


class Rewritten(NamedTuple):
    partition: int
    journal: Journal
    entries: Iterator[Entry]


@dataclass(frozen=True)
class Maintenance:
    client: Client
    kafka: KafkaSettings
    topic: str
    membership: object

    def journal(self, partition: int) -> Journal:
        """Under whatever settings it was stored with."""
        commit = settled_commit(self.client, self.kafka, self.topic, partition)
        return restore(self.client, self.kafka.state_topic, partition, commit, {})

    def commit(self, rewritten: Iterable[Rewritten]) -> None:
        """All partitions or none, with one in memory at a time."""
        offsets: dict[int, Commit] = {}

        def batches() -> Iterator[Outgoing]:
            for partition, journal, entries in rewritten:
                while some := list(islice(entries, 64)):
                    yield state_messages(self.kafka.state_topic, partition, some)
                offsets[partition] = Commit(journal.next_offset or 0, journal.note(journal.ledger))

        with closing(self.client.transactions()) as transactions:
            transactions.commit(batches(), self.topic, offsets, self.membership)


@contextmanager
def sole_member(kafka: KafkaSettings, topic: str) -> Iterator[Maintenance]:
    """Joins the group, so that a worker that starts meanwhile waits, and one that still runs is noticed."""
    patient = kafka.model_copy(update={"poll_timeout": LONGEST, "transaction_timeout": LONGEST})
    with closing(connect(patient)) as client, closing(client.subscribe(topic, 1)) as subscription:
        deadline = time.monotonic() + kafka.patience_s + kafka.session_timeout.total_seconds()
        while (poll := subscription.poll(0.1)).assignment is None:
            if time.monotonic() > deadline:
                raise TransportError(f"could not join the group {kafka.group_id}")
        if client.member_count() > 1:
            raise InputError(f"the group {kafka.group_id} has running workers; stop them first")
        yield Maintenance(client, kafka, topic, poll.membership)
