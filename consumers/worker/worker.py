"""The service loop: poll, decode, step, commit.

No transaction spans a poll, and one that fails is taken back in memory, so the worker is only ever in a state that was
committed. docs/guarantees.md has the order and its reasons.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from metercast.consumers.messages.weather import WeatherFeed
from metercast.consumers.progress import Progress
from metercast.consumers.settings import LimitSettings
from metercast.consumers.worker.partitions import Partitions
from metercast.consumers.worker.placement import Placement
from metercast.consumers.worker.restorer import Restorer
from metercast.consumers.worker.transaction import Committed, Transactor
from metercast.producers.publisher import Publisher
from metercast.stream.engine import Engine
from metercast.stream.errors import InputError
from metercast.stream.meters.coverage import Census, census
from metercast.stream.state.journal import Journal
from metercast.stream.transport.clients import connect, ensure_topic
from metercast.stream.transport.interface import NO_MESSAGES, Client, Fenced, Poll, TransportError
from metercast.stream.transport.settings import KafkaSettings, TopicSettings

log = logging.getLogger(__name__)

POLL_S = 0.05  # also the least time between transactions, each of which costs the broker several writes
CHECK_S = 2  # between looks at the lag, which is also how an idle worker notices that the broker has gone
RETRY_S = 1


class Checked(NamedTuple):
    now: float
    lag: int  # offsets not yet read
    census: Census
    read_until_hour: int  # most meters of every partition have reached it


class Observer(Protocol):
    def committed(self, work: Committed) -> None: ...
    def restored(self, partitions: int) -> None: ...
    def unusable_weather(self) -> None: ...
    def checked(self, found: Checked) -> None: ...


@dataclass
class Worker:
    engine: Engine
    kafka: KafkaSettings
    topics: TopicSettings
    limits: LimitSettings
    observer: Observer
    progress: Progress
    clock: Callable[[], float] = time.time
    between_transactions: Callable[[], None] = lambda: None  # called every few seconds
    stopping: threading.Event = field(default_factory=threading.Event)
    journals: dict[int, Journal] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.weather = WeatherFeed(self.topics.weather, self.engine.site, self.observer.unusable_weather)

    def run(self, client: Client | None, until_idle: bool) -> None:
        """Takes over the client. Once `stopping` is set, returns after the current transaction."""
        while not self.stopping.is_set():
            try:
                with closing(client or connect(self.kafka)) as connected, ExitStack() as resources:
                    session = _Session(self, connected, resources)
                    try:
                        session.run(until_idle)
                        return
                    except TransportError as error:
                        self.progress.blocked_by(str(error))  # before closing, which can take a while
                        raise
            except TransportError as error:
                client = None
                self.progress.blocked_by(str(error))
                log.warning("%s; starting again from the last commit", error)
                self.stopping.wait(RETRY_S)


class _Session:
    """Everything that lives from one connection to the next failure."""

    def __init__(self, worker: Worker, client: Client, resources: ExitStack) -> None:
        self._worker = worker
        self._client = client
        self._topic = worker.topics.readings
        engine = worker.engine
        kafka = worker.kafka
        topics = worker.topics
        count = ensure_topic(client, self._topic, topics.partitions)
        self._placement = Placement(self._topic, count, topics.check_keys)
        self._publisher = resources.enter_context(
            closing(Publisher(client, kafka, topics, count, engine.settings.daily))
        )
        # Each message can bring a forecast for every hour of the horizon, and a transaction has to end in time.
        self._max_messages = max(1, kafka.max_messages // (1 + engine.settings.horizon // 4))
        restorer = resources.enter_context(
            closing(Restorer(kafka, self._topic, engine.settings.state_meaning, worker.progress.made))
        )
        self._subscription = resources.enter_context(closing(client.subscribe(self._topic, self._max_messages)))
        self._partitions = Partitions(client, self._subscription, restorer, self._topic, worker.journals)
        resources.callback(self._partitions.close)
        self._transactor = Transactor(
            engine, worker.limits, self._placement, self._partitions, self._subscription, self._publisher
        )
        worker.weather.read(client)
        self._is_fenced = False
        self._check_at = 0.0
        self._ends = dict[int, int]()
        self._caught_up: list[int] = []  # partitions whose upkeep is due
        self._placed: set[int] = set()

    def run(self, until_idle: bool) -> None:
        while not self._worker.stopping.is_set():
            began = time.monotonic()
            poll = self._subscription.poll(POLL_S)
            if poll.assignment is not None:
                self._assign(poll.assignment)
            if poll.membership is None or self._is_fenced:
                self._worker.progress.blocked_by("joining the group")
                self._look_at_the_broker()
                continue
            try:
                if self._work(poll, poll.membership, until_idle):
                    return
            except Fenced as error:
                # The consumer is about to hear of the rebalance. Leaving the group now would only cause another.
                log.info("%s; it will be done again", error)
                self._is_fenced = True
                self._publisher.renew()
            except InputError:
                self._look_at_the_broker(now=True)  # new partitions would be the real cause
                raise
            if 0 < _count(poll) < self._max_messages:
                time.sleep(max(0, began + POLL_S - time.monotonic()))

    def _work(self, poll: Poll, membership: object, until_idle: bool) -> bool:
        """Returns whether the worker is to stop, being idle."""
        worker = self._worker
        partitions = self._partitions
        if poll.messages:
            work = self._transactor.process(poll.messages, membership, worker.clock())
            self._done(work._replace(messages=_count(poll), oldest_message_at=poll.oldest_at))
        if adopted := partitions.adopt():
            self._check_placement()
            worker.observer.restored(adopted)
            self._check_at = min(self._check_at, time.monotonic() + POLL_S)
        worker.progress.blocked_by(
            f"restoring {len(partitions.restoring)} partitions" if partitions.restoring else None
        )
        self._upkeep(membership)
        if self._look_at_the_broker(now=until_idle and not poll.messages and not partitions.restoring):
            is_idle = self._check(membership) == 0 and not partitions.restoring
            if is_idle:
                worker.progress.made()
            if is_idle and until_idle:
                while self._upkeep(membership):
                    pass
                return True
        return False

    def _assign(self, assignment: frozenset[int]) -> None:
        self._look_at_the_broker(now=True)
        self._is_fenced = False
        self._caught_up = []
        self._check_at = 0
        self._partitions.assign(assignment)
        self._check_placement()

    def _check_placement(self) -> None:
        """Once for each partition, even one that was remembered: its meters also show which hash the topic uses."""
        for partition in self._partitions.serving.keys() - self._placed:
            self._placement.check(partition, self._partitions.serving[partition].store.ids)
            self._placed.add(partition)
        self._transactor.check_keyed()

    def _look_at_the_broker(self, now: bool = False) -> bool:
        """Every so often. Fails if it has gone, or if the topic has changed."""
        if is_due := now or time.monotonic() >= self._check_at:
            self._check_at = time.monotonic() + CHECK_S
            if self._client.partition_count(self._topic) != self._placement.partitions:
                raise TransportError(f"the partition count of {self._topic} has changed")
        return is_due

    def _check(self, membership: object) -> int:
        """Returns how many offsets are still to be read."""
        self._worker.weather.read(self._client)
        serving = self._partitions.serving
        position = self._subscription.position
        # Commit past an upstream producer's markers, or their expiry would later look like lost readings.
        if passed := [
            number for number, journal in serving.items() if position(number) > (journal.next_offset or math.inf)
        ]:
            self._done(self._transactor.process(dict.fromkeys(passed, NO_MESSAGES), membership, self._worker.clock()))
        for partition, stored in self._client.offsets(self._worker.kafka.state_topic, serving).items():
            serving[partition].mark(serving[partition].ledger.count, stored.stop)
        ends = {partition: span.stop for partition, span in self._client.offsets(self._topic, serving).items()}
        lag = sum(max(0, end - position(partition)) for partition, end in ends.items())
        # A live feed is never quite read, so a partition has caught up once it is past where its end was last time.
        self._caught_up = [
            number for number, end in ends.items() if position(number) >= min(end, self._ends.get(number, end))
        ]
        self._ends = ends
        self._report(lag, [number for number, end in ends.items() if position(number) < end])
        self._worker.between_transactions()
        return lag

    def _report(self, lag: int, behind: list[int]) -> None:
        now = self._worker.clock()
        serving = self._partitions.serving
        hour = self._worker.engine.calendar.hour_of(int(now))
        whole = census((journal.store for journal in serving.values()), hour)
        reached = [whole.closed_hour, *(census([serving[number].store], hour).closed_hour for number in behind)]
        self._worker.observer.checked(Checked(now, lag, whole, 0 if self._partitions.restoring else min(reached) + 1))

    def _upkeep(self, membership: object) -> bool:
        """One slice of what the wall clock asks for. Returns whether there was any."""
        while self._caught_up:
            partition = self._caught_up[-1]
            # Until input moves its offset, a worker of format 1 would take its own memory of a partition as current.
            may_write = self._partitions.serving[partition].has_written
            for task in (self._transactor.sweep, self._transactor.expire) if may_write else ():
                if work := task(partition, membership, self._worker.clock()):
                    self._done(work)
                    return True
            self._caught_up.pop()
        return False

    def _done(self, work: Committed) -> None:
        self._worker.observer.committed(work)
        if not self._partitions.restoring:  # else a restore that never ends would go unnoticed
            self._worker.progress.made()


def _count(poll: Poll) -> int:
    return sum(len(messages.keys) for messages in poll.messages.values())
