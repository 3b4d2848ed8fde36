"""The service loop: poll, decode, step, commit.

No transaction spans a poll. After any failure the clients and all memory are dropped and rebuilt from the broker,
so the worker is only ever in a state that was committed. docs/architecture.md has the order and its reasons.
"""

import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple, Protocol

import numpy as np

from consumers.decoder import NO_KEY, Decoded, Decoder
from consumers.restore import restore, starting_offset
from producers.publisher import Publisher, Rejection
from stream.engine import Engine, Step
from stream.errors import InputError
from stream.ingest import Receipt
from stream.journal import Journal
from stream.patches import Changes
from stream.readings import REJECTIONS, Outcome
from stream.transport.clients import connect
from stream.transport.interface import Client, Message, TransportError
from stream.transport.partitioning import Partitioner
from stream.transport.settings import KafkaSettings, TopicSettings

log = logging.getLogger(__name__)

POLL_S = 0.2
LAG_CHECK_S = 2  # also how an idle worker notices that the broker has gone
RETRY_S = 1


class Committed(NamedTuple):
    step: Step
    rejections: Sequence[Rejection]
    seconds: dict[str, float]  # by stage


class Observer(Protocol):
    def committed(self, work: Committed) -> None: ...
    def restored(self, partitions: int) -> None: ...
    def in_touch(self, lag: int, meters: int) -> None: ...
    def out_of_touch(self) -> None: ...


class Worker:
    def __init__(self, engine: Engine, kafka: KafkaSettings, topics: TopicSettings, observer: Observer) -> None:
        self.engine, self.kafka, self.topics, self.observer = engine, kafka, topics, observer
        self.stopping = threading.Event()
        self.failing_since: float | None = None

    def run(self, client: Client | None, until_idle: bool) -> None:
        """Takes over the client. Once `stopping` is set, returns after the current transaction."""
        while not self.stopping.is_set():
            try:
                with closing(client or connect(self.kafka)) as connected, ExitStack() as resources:
                    _Session(self, connected, resources).run(until_idle)
                    return
            except TransportError as error:
                client, self.failing_since = None, self.failing_since or time.monotonic()
                self.observer.out_of_touch()
                if time.monotonic() - self.failing_since >= self.kafka.retry_for.total_seconds():
                    raise
                log.warning("%s; starting again from the last commit", error)
                self.stopping.wait(RETRY_S)


class _Session:
    """Everything that lives from one connection to the next failure."""

    def __init__(self, worker: Worker, client: Client, resources: ExitStack) -> None:
        self._worker, self._client, self._engine, self._topic = worker, client, worker.engine, worker.topics.readings
        partitions = client.ensure_topic(self._topic, worker.topics.partitions)
        self._check_keys = worker.topics.check_keys and partitions > 1
        self._partitioner = Partitioner(partitions)
        self._decoder = Decoder(self._engine.settings, self._check_keys)
        publisher = Publisher(client, worker.kafka, worker.topics, partitions, self._engine.settings.daily)
        self._publisher = resources.enter_context(closing(publisher))
        # Each message can bring a forecast for every hour of the horizon, and a transaction has to end in time.
        max_messages = max(1, worker.kafka.max_messages // (1 + self._engine.settings.horizon // 4))
        self._subscription = resources.enter_context(closing(client.subscribe(self._topic, max_messages)))
        self._journals: dict[int, Journal] = {}

    def run(self, until_idle: bool) -> None:
        checked = 0.0
        while not self._worker.stopping.is_set():
            poll = self._subscription.poll(POLL_S)
            if poll.messages:
                if poll.membership is None or poll.assignment is not None:
                    raise TransportError("the group rebalanced during a poll")
                self._process(poll.messages, poll.membership)
            if poll.assignment is not None:
                self._take_over(poll.assignment)
            is_due = time.monotonic() - checked > LAG_CHECK_S or poll.assignment is not None
            if is_due or (until_idle and not poll.messages):
                checked = time.monotonic()
                if poll.membership is not None:
                    self._commit_markers(poll.membership)
                if self._lag(joined=poll.membership is not None) == 0 and until_idle:
                    return

    def _commit_markers(self, membership: object) -> None:
        """Commit past an upstream producer's markers, or their expiry would later look like lost readings."""
        if passed := [
            partition
            for partition, journal in self._journals.items()
            if journal.next_offset is not None and self._subscription.position(partition) > journal.next_offset
        ]:
            self._process(dict.fromkeys(passed, ()), membership)

    def _lag(self, joined: bool) -> int | None:
        """Messages not yet read, or None while the group rebalances. Fails if the broker has gone."""
        available = self._client.offsets(self._topic, self._journals or [0])
        if not joined:
            self._worker.observer.out_of_touch()
            return None
        lag = sum(max(0, available[owned].stop - self._subscription.position(owned)) for owned in self._journals)
        if not lag:
            self._worker.failing_since = None
        self._worker.observer.in_touch(lag, self._meters)
        return lag

    def _take_over(self, assignment: frozenset[int]) -> None:
        if max(assignment, default=0) >= self._partitioner.partitions:
            raise TransportError(f"{self._topic} has gained partitions")
        committed = {partition: self._subscription.committed(partition) for partition in sorted(assignment)}
        # What is in memory still holds where no other worker has committed since.
        self._journals = {
            partition: journal
            for partition, journal in self._journals.items()
            if partition in assignment and journal.next_offset == committed[partition]
        }
        began, missing = time.monotonic(), assignment - self._journals.keys()
        restored = restore(self._client, self._worker.kafka.state_topic, missing, self._engine.state_meaning)
        self._journals |= restored
        for partition, available in self._client.offsets(self._topic, assignment).items():
            where, stored = f"{self._topic}, partition {partition}", self._journals[partition].next_offset
            self._subscription.resume(partition, starting_offset(where, stored, committed[partition], available))
        for partition, journal in restored.items():
            self._check_placement(partition, journal.store.ids)
        self._worker.observer.restored(len(restored))
        meters = sum(len(journal.store) for journal in restored.values())
        log.info(
            "serving %d partitions; restored %d meters in %.1f s", len(assignment), meters, time.monotonic() - began
        )

    def _process(self, polled: Mapping[int, Sequence[Message]], membership: object) -> None:
        began = time.perf_counter()
        decoded = {partition: self._decoder.decode(partition, messages) for partition, messages in polled.items()}
        changes = {}
        for partition, batch in decoded.items():
            store = self._journals[partition].store
            known, changes[partition] = len(store), Changes(store, batch.readings.meter_ids)
            self._check_placement(partition, store.ids[known:])
        # A stray message without a key is only rejected. If no message ever had one, the feed is unkeyed.
        if not self._meters and any(r.reason == NO_KEY for batch in decoded.values() for r in batch.rejections):
            raise self._split_meters("has readings without a key")
        stepping = time.perf_counter()
        step = self._engine.step((self._journals[partition].store, decoded[partition].readings) for partition in polled)
        committing = time.perf_counter()
        rejections = [
            rejection
            for partition, receipt in zip(polled, step.receipts, strict=True)
            for rejection in _rejections(partition, polled[partition], decoded[partition], receipt)
        ]
        offsets = {partition: self._subscription.position(partition) for partition in polled}
        state = {
            partition: self._journals[partition].record(changes[partition], offsets[partition]) for partition in polled
        }
        self._publisher.commit(step, rejections, state, offsets, membership)
        self._worker.failing_since = None
        seconds = {
            "decode": stepping - began,
            "step": committing - stepping,
            "commit": time.perf_counter() - committing,
        }
        self._worker.observer.committed(Committed(step, rejections, seconds))

    def _check_placement(self, partition: int, meter_ids: Sequence[str]) -> None:
        if self._check_keys and not self._partitioner.explains(map(str.encode, meter_ids), partition):
            raise self._split_meters("has keys that no single known hash explains")

    def _split_meters(self, cause: str) -> InputError:
        """A meter split over two partitions would get wrong forecasts and no error."""
        return InputError(
            f"{self._topic} {cause}, so a meter's readings may be split over partitions; key them all by meter_id "
            "with one partitioner, or set topics.check_keys=false if each meter does keep to one partition"
        )

    @property
    def _meters(self) -> int:
        return sum(len(journal.store) for journal in self._journals.values())


def _rejections(partition: int, messages: Sequence[Message], decoded: Decoded, receipt: Receipt) -> Iterator[Rejection]:
    """The decoder's, then one for each message with readings that the engine refused."""
    yield from decoded.rejections
    refused = np.flatnonzero(np.isin(receipt.outcomes, list(REJECTIONS)))
    sources, firsts, counts = np.unique(decoded.sources[refused], return_index=True, return_counts=True)
    for source, first, count in zip(sources, refused[firsts], counts, strict=True):
        outcome = Outcome(receipt.outcomes[first])
        detail = REJECTIONS[outcome] + (f" ({count} readings were refused)" if count > 1 else "")
        yield Rejection(partition, messages[source], outcome.name.lower(), detail)
