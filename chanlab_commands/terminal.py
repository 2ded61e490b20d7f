"""Progress bars and tables. Text is never read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box, progress
from rich.console import Console
from rich.table import Table

from chanlab_common.batches import Progress


def say(text: str) -> None:
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print(_printable(text))


def show_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_printable, row))
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 240
    console.print(table)


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """A bar on standard error. A log file gets a line at each fifth of work that lasts."""
    console = Console(stderr=True, markup=False, highlight=False)
    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn())
    with progress.Progress(
        progress.TextColumn(label, markup=False),
        *columns,
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=not (console.is_terminal or console.is_jupyter),
    ) as bar:
        bar.add_task(label, total=None)
        (task,) = bar.tasks

        def update(done: int, total: int) -> None:
            if bar.disable and 5 * done // total != 5 * task.completed // total and (task.elapsed or 0) > 5:
                console.print(f"{label}: {done / total:.0%} after {task.elapsed:.0f} s")
            bar.update(task.id, completed=done, total=total)

        yield update


def _printable(text: str) -> str:
    """File names may hold control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)
