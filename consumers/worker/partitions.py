"""Which partitions a worker serves, and which it is still taking over."""

import logging
import time
from concurrent.futures import Future
from contextlib import suppress

from metercast.consumers.worker.restore import ASK_S, is_current, starting_offset
from metercast.consumers.worker.restorer import Restored, Restorer
from metercast.stream.state.journal import Journal
from metercast.stream.transport.interface import Client, Subscription

log = logging.getLogger(__name__)


class Partitions:
    def __init__(
        self, client: Client, subscription: Subscription, restorer: Restorer, topic: str, known: dict[int, Journal]
    ) -> None:
        """`known` holds only committed state, and outlives a connection. It is checked against the group before use."""
        self._client = client
        self._subscription = subscription
        self._restorer = restorer
        self._topic = topic
        self._known = known
        self._began = 0.0
        self._restored_meters = 0
        self.serving: dict[int, Journal] = {}
        self.restoring: dict[int, Future[Restored]] = {}
        self._outdated: set[int] = set()  # restores that began before the latest rebalance

    @property
    def meters(self) -> int:
        return sum(len(journal.store) for journal in self.serving.values())

    def assign(self, assignment: frozenset[int]) -> None:
        self.serving = {}
        self._began = time.monotonic()
        self._restored_meters = 0
        if self.restoring:
            log.info("the group rebalanced during a restore")
        for partition in self.restoring.keys() - assignment:
            self.restoring.pop(partition).cancel()
        for partition in self._known.keys() - assignment:
            del self._known[partition]
        self._outdated = set(self.restoring)
        for partition in sorted(assignment - self._outdated):
            self._claim(partition)
        self._report()

    def adopt(self) -> int:
        """Start on the partitions whose restore has ended, and count them."""
        ended = {partition: future.result() for partition, future in self.restoring.items() if future.done()}
        for partition, restored in ended.items():
            del self.restoring[partition]
            self._known[partition] = restored.journal
            self._restored_meters += len(restored.journal.store)
            if partition in self._outdated:  # another worker may have had it since
                self._outdated.remove(partition)
                self._claim(partition)
            else:
                self._serve(partition, restored)
        if ended:
            self._report()
        return len(ended)

    def close(self) -> None:
        for future in self.restoring.values():
            future.cancel()

    def _claim(self, partition: int) -> None:
        journal = self._known.get(partition)
        with suppress(TimeoutError):
            if journal and is_current(journal, commit := self._client.committed(self._topic, partition, ASK_S)):
                self._serve(partition, Restored(journal, commit))
                return
        self.restoring[partition] = self._restorer.request(partition, journal)

    def _serve(self, partition: int, restored: Restored) -> None:
        (journal, commit) = restored
        where = f"{self._topic}, partition {partition}"
        available = self._client.offsets(self._topic, [partition])[partition]
        offset = starting_offset(where, journal.next_offset, commit and commit.offset, available)
        self._subscription.resume(partition, offset)
        self.serving[partition] = journal

    def _report(self) -> None:
        if not self.restoring:
            facts = len(self.serving), self._restored_meters, time.monotonic() - self._began
            log.info(
                "serving %d partitions; restored %d meters in %.1f s",
                *facts,
                extra=dict(zip(("partitions", "meters", "seconds"), facts, strict=True)),
            )
