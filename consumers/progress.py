"""Whether a worker is getting anywhere: for /readyz, and for the watchdog that ends one that is not."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

STALLED_S = 60  # without progress, after which a worker is not ready
_LONGEST_WATCH_STEP_S = 15


class Progress:
    """When a worker last made progress, and what is in its way. After `patience_s` without any, it is given up."""

    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s
        self._made_at = time.monotonic()
        self._obstacle: str | None = "joining the group"

    def made(self) -> None:
        """Note that work was committed, that a restore went on, or that there was nothing to do."""
        self._made_at = time.monotonic()

    def blocked_by(self, obstacle: str | None) -> None:
        """Note what keeps the worker from being ready, or None once nothing does."""
        self._obstacle = obstacle

    @property
    def problem(self) -> str | None:
        """Why the worker is not ready, or None if it is."""
        if self._obstacle:
            return self._obstacle
        stalled_s = self._stalled_s()
        if stalled_s > min(STALLED_S, self._patience_s / 2):
            return f"no progress for {stalled_s:.0f} s"
        return None

    @contextmanager
    def watched(self) -> Iterator[None]:
        """End the process once there has been no progress for too long, wherever its main thread is stuck."""
        finished = threading.Event()
        threading.Thread(target=self._watch, args=(finished,), name="watchdog", daemon=True).start()
        try:
            yield
        finally:
            finished.set()

    def _watch(self, finished: threading.Event) -> None:
        was_late = False
        while not finished.wait(min(self._patience_s / 4, _LONGEST_WATCH_STEP_S)):
            is_late = self._stalled_s() > self._patience_s
            # Only a second look counts, as the whole process may just have been suspended.
            if is_late and was_late:
                print(f"metercast: giving up after kafka.retry_for: {self.problem}", file=sys.stderr, flush=True)
                os._exit(1)
            was_late = is_late

    def _stalled_s(self) -> float:
        return time.monotonic() - self._made_at
