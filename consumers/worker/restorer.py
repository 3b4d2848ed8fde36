"""Restores on a thread of their own, so that the partitions a worker already has go on meanwhile."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, InvalidStateError
from contextlib import ExitStack, closing, suppress
from functools import cache
from queue import SimpleQueue
from typing import NamedTuple

from metercast.consumers.worker.restore import is_current, restore, settled_commit
from metercast.stream.errors import InputError
from metercast.stream.state.journal import Journal
from metercast.stream.state.records import Meaning
from metercast.stream.transport.clients import connect
from metercast.stream.transport.interface import Client, Commit
from metercast.stream.transport.settings import KafkaSettings

log = logging.getLogger(__name__)

PAUSES_S = (0.5, 2)


class Restored(NamedTuple):
    journal: Journal
    commit: Commit | None


class Restorer:
    def __init__(self, kafka: KafkaSettings, topic: str, meaning: Meaning, on_progress: Callable[[], None]) -> None:
        self._kafka = kafka
        self._topic = topic
        self._meaning = meaning
        self._on_progress = on_progress
        self._requests: SimpleQueue[tuple[int, Journal | None, Future[Restored]] | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="restore", daemon=True)
        self._thread.start()

    def request(self, partition: int, known: Journal | None) -> Future[Restored]:
        """`known` is given back if it is still current. Cancelling the future stops the work."""
        future: Future[Restored] = Future()
        self._requests.put((partition, known, future))
        return future

    def close(self) -> None:
        self._requests.put(None)
        self._thread.join(5)  # one that waits for the broker is left behind

    def _serve(self) -> None:
        with ExitStack() as resources:
            connected = cache(lambda: resources.enter_context(closing(connect(self._kafka))))
            while request := self._requests.get():
                partition, known, future = request
                with suppress(CancelledError, InvalidStateError):
                    try:
                        future.set_result(self._restore(connected(), partition, known, future))
                    except Exception as error:
                        future.set_exception(error)
                del request, known, future  # a partition that is given up must not stay in memory

    def _restore(self, client: Client, partition: int, known: Journal | None, future: Future[Restored]) -> Restored:
        def go_on() -> None:
            if future.cancelled():
                raise CancelledError

        def on_batch() -> None:
            go_on()
            self._on_progress()

        def attempt() -> Restored:
            go_on()
            commit = settled_commit(client, self._kafka, self._topic, partition)
            if known and is_current(known, commit):
                return Restored(known, commit)
            journal = restore(client, self._kafka.state_topic, partition, commit, self._meaning, on_batch)
            return Restored(journal, commit)

        # State also looks incomplete if its leader changes during the read, or another worker writes to it.
        for pause_s in PAUSES_S:
            try:
                return attempt()
            except InputError as error:
                log.info("reading again in %g s, in case this passes: %s", pause_s, error)
                time.sleep(pause_s)
        return attempt()
