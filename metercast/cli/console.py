"""What the commands tell the person at the terminal. Progress and notes go to stderr, results to stdout."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn
from rich.table import Table

from metercast.reporter import ProgressBar, Reporter

TABLE_WIDTH = 200  # A narrow terminal wraps a table's lines, and does not cut its cells short.

_notes = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(text: str) -> None:
    _notes.print(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=TABLE_WIDTH).print(table)


class _TerminalBar(ProgressBar):
    def __init__(self, display: Progress, title: str, total: float) -> None:
        self._display = display
        self._task = display.add_task(title, total=total)

    def update(self, done: float, title: str | None = None) -> None:
        self._display.update(self._task, completed=done, description=title)


class _TerminalReporter(Reporter):
    def note(self, text: str) -> None:
        note(text)

    def warn(self, text: str) -> None:
        note(text)

    @contextmanager
    def progress(self, title: str, total: float) -> Iterator[ProgressBar]:
        columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        with Progress(*columns, console=_notes, transient=True, disable=not _notes.is_terminal) as display:
            yield _TerminalBar(display, title, total)


TERMINAL = _TerminalReporter()
