"""Tables and progress bars. Users' text is never read as markup or as control codes."""

from collections.abc import Iterator
from contextlib import contextmanager

import rich.table
from rich import box, progress
from rich.console import Console
from rich.text import Text

from shoal.cli.terminal import say
from shoal.progress import Progress, Tasks
from shoal.report.tables import Table
from shoal.text import inert


def show(table: Table, stderr: bool = False) -> None:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    columns = [
        rich.table.Column(_plain(name), justify="right" if numeric else "left", overflow="fold")
        for name, numeric in table.columns
    ]
    if table.best is not None:
        columns.insert(0, rich.table.Column())
    drawn = rich.table.Table(*columns, box=box.SIMPLE_HEAD, show_edge=False)
    for i, row in enumerate(table.rows):
        cells = list(row)
        if table.best is not None:
            cells.insert(0, "*" if i == table.best else "")
        drawn.add_row(*map(_plain, cells))
    title, note = ([_plain(text)] if text else [] for text in (table.title, table.note))
    console.print("", *title, drawn, *note, sep="\n")


def _plain(value: object) -> Text:
    return Text(inert(value))


@contextmanager
def progress_bars() -> Iterator[Tasks]:
    """A bar for each task on a terminal; elsewhere, a line as each starts."""
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )

    def start(name: str) -> Progress:
        if not console.is_terminal:
            say(f"{name} ...")
        task = bars.add_task(inert(name), total=1)
        return lambda share: bars.update(task, completed=share)

    with bars:
        yield start
