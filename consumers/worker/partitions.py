"""Which partitions a worker serves, and which it is still taking over."""

import logging
import time
from concurrent.futures import Future

from metercast.consumers.offsets import is_replaced
from metercast.consumers.worker.restore import ASK_S, is_current, starting_offset
from metercast.consumers.worker.restorer import Restored, Restorer
from metercast.stream.state.journal import Journal
from metercast.stream.transport.interface import Client, Subscription, Topic

log = logging.getLogger(__name__)


class Partitions:
    """An assigned partition is either in `restoring`, and paused, or in `serving`, and being read."""

    def __init__(
        self,
        client: Client,
        subscription: Subscription,
        restorer: Restorer,
        topic: str,
        described: Topic,
        known: dict[int, Journal],
    ) -> None:
        """`known` holds only committed state, and outlives a connection. It is checked against the group before use."""
        self._client = client
        self._subscription = subscription
        self._restorer = restorer
        self._topic = topic
        self._described = described
        self._known = known
        self.serving: dict[int, Journal] = {}
        self.restoring: dict[int, Future[Restored]] = {}
        self._outdated: set[int] = set()  # the partitions whose restore began before the latest rebalance
        self._assigned_at = 0.0
        self._restored_meters = 0  # since then

    @property
    def meter_count(self) -> int:
        return sum(len(journal.store) for journal in self.serving.values())

    def position(self, partition: int) -> int:
        """Return the offset of the next message to be polled from a partition that is served."""
        return self._subscription.position(partition)

    def pause(self, partition: int) -> None:
        """Poll nothing from a partition that is served, until it is resumed or assigned anew."""
        self._subscription.pause(partition)

    def resume(self, partition: int) -> None:
        self._subscription.resume(partition, self.position(partition))

    def unrecorded(self) -> list[int]:
        """Return the partitions whose stored state names another readings topic than the one being read, or none."""
        return [
            partition
            for partition, journal in self.serving.items()
            if journal.next_offset is not None and journal.ledger.status.topic_id != journal.topic_id
        ]

    def assign(self, assignment: frozenset[int]) -> None:
        """After a rebalance, drop the partitions that have gone, and claim each of the others anew."""
        self.serving = {}
        self._assigned_at = time.monotonic()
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
        self._log_if_complete()

    def adopt(self) -> int:
        """Start on the partitions whose restore has ended, and return their count. A restore's error is raised here."""
        ended = {partition: future.result() for partition, future in self.restoring.items() if future.done()}
        for partition, restored in ended.items():
            del self.restoring[partition]
            self._known[partition] = restored.journal
            self._restored_meters += len(restored.journal.store)
            if partition in self._outdated:  # Another worker may have had it since.
                self._outdated.remove(partition)
                self._claim(partition)
            else:
                self._serve(partition, restored)
        if ended:
            self._log_if_complete()
        return len(ended)

    def close(self) -> None:
        for future in self.restoring.values():
            future.cancel()

    def _claim(self, partition: int) -> None:
        """Serve the partition from memory if that is current, and else have it restored."""
        remembered = self._from_memory(partition)
        if remembered is None:
            self.restoring[partition] = self._restorer.request(partition, self._known.get(partition))
        else:
            self._serve(partition, remembered)

    def _from_memory(self, partition: int) -> Restored | None:
        journal = self._known.get(partition)
        if journal is None:
            return None
        try:
            commit = self._client.committed(self._topic, partition, ASK_S)
        except TimeoutError:
            return None  # A predecessor's transaction is open, and the restorer can wait for it.
        return Restored(journal, commit) if is_current(journal, commit) else None

    def _serve(self, partition: int, restored: Restored) -> None:
        journal, commit = restored
        where = f"{self._topic}, partition {partition}"
        available = self._client.offsets(self._topic, [partition])[partition]
        if is_replaced(where, self._described, available, journal.ledger.status.topic_id, journal.next_offset):
            offset = available.start
        else:
            offset = starting_offset(where, journal.next_offset, commit.offset if commit else None, available)
        journal.topic_id = self._described.id
        self._subscription.resume(partition, offset)
        self.serving[partition] = journal

    def _log_if_complete(self) -> None:
        if self.restoring:
            return
        facts = {
            "partitions": len(self.serving),
            "meters": self._restored_meters,
            "seconds": time.monotonic() - self._assigned_at,
        }
        log.info("serving %d partitions; restored %d meters in %.1f s", *facts.values(), extra=facts)
