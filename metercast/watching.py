"""Noticing that files have changed since they were read."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

SETTLE_S = 1.5  # A change counts once it has stood for so long, as writing a file takes a while.


class _Version(NamedTuple):
    inode: int
    size: int
    modified_ns: int
    changed_ns: int  # A copy can keep its original's time of modification, but not this.


class Watch:
    """Remembers some files as they were just before they were read, so that an edit made meanwhile is not missed."""

    def __init__(self, paths: Sequence[Path] = (), clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.note_reading(paths)

    def note_reading(self, paths: Sequence[Path]) -> None:
        """Call this before the files are read."""
        self._read = _versions_of(paths)
        self._last_seen = self._read
        self._seen_since = self._clock()

    def has_changed(self, paths: Sequence[Path], settle_s: float = SETTLE_S) -> bool:
        """True if these are other files or versions than were read, and they have stood still for a while."""
        versions = _versions_of(paths)
        if versions != self._last_seen:
            self._last_seen = versions
            self._seen_since = self._clock()
        return versions != self._read and self._clock() - self._seen_since >= settle_s


def _versions_of(paths: Sequence[Path]) -> dict[Path, _Version | None]:
    return {path: _version_of(path) for path in paths}


def _version_of(path: Path) -> _Version | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return _Version(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
