"""The loop of the totals service.

One instance of a group is at work, and any other stands by. Totals, each feeder's calibration, and the offsets from
which the open hours can be read again commit in one transaction.
"""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing

import msgspec

from metercast.consumers.totals.forecasts import ForecastReader
from metercast.consumers.totals.state import STATE_PARTITION, read_state, state_update
from metercast.producers.publisher import STATE_TOPIC_CONFIG
from metercast.stream.site import Site
from metercast.stream.totals.book import Book
from metercast.stream.totals.closing import Closer, Total
from metercast.stream.totals.members import Members
from metercast.stream.transport.clients import connect, ensure_topic
from metercast.stream.transport.interface import Client, Commit, Outgoing
from metercast.stream.transport.partitioning import Partitioner
from metercast.stream.transport.settings import KafkaSettings, TopicSettings

POLL_S = 1


def total_rounds(
    site: Site,
    kafka: KafkaSettings,
    topics: TopicSettings,
    deadline_s: float,
    until_idle: bool,
    clock: Callable[[], float] = time.time,
) -> Generator[Sequence[Total] | None, None, None]:
    """Run the service, and yield after each round.

    A round yields the totals that it committed. If there were none, it yields an empty sequence when there is nothing
    more to do for now, and None while there is more to read or the group rebalances.
    """
    kafka = kafka.model_copy(update={"group_id": f"{kafka.group_id}.totals"})
    with closing(connect(kafka)) as client:
        ensure_topic(client, kafka.state_topic, 1, STATE_TOPIC_CONFIG)
        # The state topic's one partition serves as a lock: whoever the group gives it to does the work.
        with closing(client.subscribe(kafka.state_topic, 1)) as lock, closing(client.transactions()) as transactions:
            session = None
            is_caught_up = True
            while True:
                poll = lock.poll(POLL_S if is_caught_up else 0)
                if poll.assignment is not None:
                    session = ActiveSession(client, site, kafka, topics, deadline_s) if poll.assignment else None
                if poll.membership is None:
                    yield None
                    continue
                if session is None:
                    yield None if until_idle else ()  # a run that is to finish the topic waits for its turn
                    continue

                totals = session.advance(clock(), until_idle)
                is_caught_up = session.is_caught_up
                if totals:
                    # The offset means nothing. Committing one lets the broker refuse an instance that lost the lock.
                    offsets = {STATE_PARTITION: Commit(0)}
                    transactions.commit(session.messages_to_commit(totals), kafka.state_topic, offsets, poll.membership)
                yield totals if totals or is_caught_up else None


class ActiveSession:
    """An instance's work from when it gets the lock until it loses it. It starts from the stored state."""

    def __init__(
        self, client: Client, site: Site, kafka: KafkaSettings, topics: TopicSettings, deadline_s: float
    ) -> None:
        self._totals_topic = topics.totals
        self._state_topic = kafka.state_topic
        ensure_topic(client, topics.forecasts, topics.partitions)
        self._partitioner = Partitioner(ensure_topic(client, topics.totals, 1))

        members = Members(site.meters)
        stored = read_state(client, kafka, members.feeder_names)
        self._feeders = stored.feeders
        self._book = Book(members)
        self._forecasts = ForecastReader(client, topics.forecasts, stored.offsets, self._book, site.calendar)
        self._closer = Closer(self._book, stored.feeders, site.calendar, deadline_s)
        self._closer.forget_finished_hours()

    @property
    def is_caught_up(self) -> bool:
        """True if the last round read the forecasts topic to its end."""
        return self._forecasts.is_caught_up

    def advance(self, now: float, until_idle: bool) -> list[Total]:
        """Read a round of forecasts, and return the totals of the hours that close."""
        self._forecasts.read_round()
        is_final = until_idle and self.is_caught_up
        totals = list(self._closer.close(self._forecasts.watermark(now), now, is_final))
        if totals:
            self._closer.forget_finished_hours()
        return totals

    def messages_to_commit(self, totals: Sequence[Total]) -> list[Outgoing]:
        """Return the totals as messages, and with them the state that a restart would go on from."""
        keys = [(total.feeder or "fleet").encode() for total in totals]
        values = [msgspec.json.encode(total) for total in totals]
        changed_names = {total.feeder for total in totals}
        changed = {name: feeder for name, feeder in self._feeders.items() if name in changed_names}
        return [
            Outgoing(self._totals_topic, self._partitioner.places(keys).tolist(), keys, values),
            state_update(self._state_topic, changed, self._forecasts.restart_offsets()),
        ]
