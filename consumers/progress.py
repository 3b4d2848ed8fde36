"""Whether a worker is getting anywhere: for /readyz, and for the watchdog that ends one that is not."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

STALLED_S = 60


class Progress:
    def __init__(self, patience_s: float) -> None:
        self._patience_s = patience_s
        self._made_at = time.monotonic()
        self._obstacle: str | None = "joining the group"

    def made(self) -> None:
        """Work was committed, a restore went on, or there was nothing to do."""
        self._made_at = time.monotonic()

    def blocked_by(self, obstacle: str | None) -> None:
        self._obstacle = obstacle

    @property
    def problem(self) -> str | None:
        """Why the worker is not ready."""
        stalled_s = time.monotonic() - self._made_at
        is_stalled = stalled_s > min(STALLED_S, self._patience_s / 2)
        return self._obstacle or (f"no progress for {stalled_s:.0f} s" if is_stalled else None)

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Ends the process once there has been no progress for too long, wherever its main thread is stuck."""
        over = threading.Event()

        def watch() -> None:
            suspected = False  # only a second look counts, as the whole process may just have been suspended
            while not over.wait(min(self._patience_s / 4, 15)):
                is_late = time.monotonic() - self._made_at > self._patience_s
                if is_late and suspected:
                    print(f"metercast: giving up after kafka.retry_for: {self.problem}", file=sys.stderr, flush=True)
                    os._exit(1)
                suspected = is_late

        threading.Thread(target=watch, name="watchdog", daemon=True).start()
        try:
            yield
        finally:
            over.set()
