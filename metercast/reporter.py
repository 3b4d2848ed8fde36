"""How a job tells its caller what is going on."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from metercast.stream.readings import Readings

log = logging.getLogger(__name__)


class ProgressBar:
    """A bar that shows nothing."""

    def update(self, done: float, title: str | None = None) -> None:
        pass


class Reporter:
    """A reporter that only logs. The command line and the Python API each have their own kind."""

    def note(self, text: str) -> None:
        """Tell what is good to know."""
        log.info("%s", text)

    def warn(self, text: str) -> None:
        """Tell what a user must know in order to trust the result."""
        log.warning("%s", text)

    @contextmanager
    def progress(self, title: str, total: float) -> Iterator[ProgressBar]:  # noqa: ARG002
        yield ProgressBar()

    def tracked(self, title: str, batches: Iterable[Readings], count: int) -> Iterable[Readings]:
        """Return batches that report progress each time they are gone through. They hold `count` readings."""
        return _Tracked(self, title, batches, count)


@dataclass(frozen=True)
class _Tracked:
    reporter: Reporter
    title: str
    batches: Iterable[Readings]
    count: int

    def __iter__(self) -> Iterator[Readings]:
        done = 0
        with self.reporter.progress(self.title, self.count) as bar:
            for readings in self.batches:
                yield readings
                done += len(readings)
                bar.update(done)
