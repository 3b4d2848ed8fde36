"""What the commands tell the person at the terminal. Progress and notes go to stderr, results to stdout."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rich import progress
from rich.console import Console
from rich.table import Table

from metercast.stream.readings import Readings

_notes = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(text: str) -> None:
    _notes.print(text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False, width=200).print(table)


@contextmanager
def progress_bar(title: str, total: float | None) -> Iterator[Callable[..., None]]:
    """Yields a function that takes the fields of rich's `Progress.update`, such as `advance`."""
    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn())
    with progress.Progress(
        "{task.description}", *columns, console=_notes, transient=True, disable=not _notes.is_terminal
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda **fields: bar.update(task, **fields)


@dataclass(frozen=True)
class Shown:
    """Batches that show a progress bar each time they are gone through."""

    title: str
    batches: Iterable[Readings]
    count: int

    def __iter__(self) -> Iterator[Readings]:
        with progress_bar(self.title, self.count) as update:
            for readings in self.batches:
                yield readings
                update(advance=len(readings))
