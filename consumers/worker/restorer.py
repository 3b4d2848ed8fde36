"""Restores on a thread of their own, so that the partitions a worker already has go on meanwhile."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import suppress
from queue import SimpleQueue
from typing import NamedTuple

from metercast.consumers.offsets import CutShort
from metercast.consumers.topics import StateTopic
from metercast.consumers.worker.restore import is_current, restore, settled_commit
from metercast.stream.errors import InputError
from metercast.stream.state.journal import Journal
from metercast.stream.state.records import StateSettings
from metercast.stream.transport.clients import connect
from metercast.stream.transport.interface import Client, Commit
from metercast.stream.transport.settings import KafkaSettings

AWAIT_S = 0.5  # between looks for state that another worker is to write again
CLOSE_S = 5  # A thread that still waits for the broker after this long is left behind.


class Restored(NamedTuple):
    journal: Journal
    commit: Commit | None  # the group's, which the journal goes with


class _Request(NamedTuple):
    partition: int
    known: Journal | None
    future: Future[Restored]

    def stop_if_cancelled(self) -> None:
        if self.future.cancelled():
            raise CancelledError


class Restorer:
    def __init__(
        self,
        kafka: KafkaSettings,
        topic: str,
        state_topic: StateTopic,
        settings: StateSettings,
        on_progress: Callable[[], None],
    ) -> None:
        self._kafka = kafka
        self._topic = topic
        self._state_topic = state_topic
        self._settings = settings
        self._on_progress = on_progress
        self._client: Client | None = None  # the thread's own, made at its first request
        self._requests: SimpleQueue[_Request | None] = SimpleQueue()  # None ends the thread.
        self._thread = threading.Thread(target=self._serve, name="restore", daemon=True)
        self._thread.start()

    def request(self, partition: int, known: Journal | None) -> Future[Restored]:
        """Ask for a partition's state. `known` is given back if it is current. Cancelling the future stops the work."""
        future: Future[Restored] = Future()
        self._requests.put(_Request(partition, known, future))
        return future

    def close(self) -> None:
        self._requests.put(None)
        self._thread.join(CLOSE_S)

    def _serve(self) -> None:
        try:
            while request := self._requests.get():
                self._answer(request)
                del request  # A partition that is given up must not stay in memory while the thread waits.
        finally:
            if self._client is not None:
                self._client.close()

    def _answer(self, request: _Request) -> None:
        with suppress(InvalidStateError):  # A cancelled future takes no answer.
            try:
                request.future.set_result(self._restore(request))
            except Exception as error:
                request.future.set_exception(error)

    def _restore(self, request: _Request) -> Restored:
        """Read until what was read goes with the group's commit.

        A transaction that commits during a read may be seen in part, and lets compaction take records that were needed.
        Such a read proves nothing, whether it looks whole or not.
        """
        request.stop_if_cancelled()
        client = self._client = self._client or connect(self._kafka)
        commit = settled_commit(client, self._kafka, self._topic, request.partition)
        if request.known is not None and is_current(request.known, commit):
            return Restored(request.known, commit)
        while True:
            read = self._read(client, request, commit)
            before, commit = commit, settled_commit(client, self._kafka, self._topic, request.partition)
            is_missing = isinstance(read, Exception) or read.ledger.record_count == 0
            if is_missing and self._state_topic.is_awaited:
                time.sleep(AWAIT_S)
            elif commit == before:
                break
        if isinstance(read, Exception):
            raise read
        return Restored(read, commit)

    def _read(self, client: Client, request: _Request, commit: Commit | None) -> Journal | Exception:
        def on_batch() -> None:
            request.stop_if_cancelled()
            self._on_progress()

        request.stop_if_cancelled()
        try:
            return restore(client, self._state_topic.name, request.partition, commit, self._settings, on_batch)
        except (InputError, CutShort) as error:
            return error
