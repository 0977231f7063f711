"""Tables and progress bars. Users' text is never read as markup or as control codes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import rich.table
from rich import box, progress
from rich.console import Console
from rich.text import Text

from shoal.cli.terminal import say
from shoal.progress import Progress, Tasks
from shoal.report.tables import Table
from shoal.text import inert

ESTIMATE_AFTER, LINE_SECONDS = 2.0, 10.0
START_SHARE, START_SECONDS = 0.1, 60.0  # until either is reached, compiling may set the pace


def show(table: Table, stderr: bool = False) -> None:
    console = _console(stderr)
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


def _console(stderr: bool) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def _plain(value: object) -> Text:
    return Text(inert(value))


@contextmanager
def progress_bars() -> Iterator[Tasks]:
    """A bar for each task on a terminal; elsewhere, a line as it starts and some as it goes on."""
    console = _console(stderr=True)
    if not console.is_terminal:
        yield _start_lines
        return
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[left]}"),
        console=console,
        transient=True,
        refresh_per_second=4,
    )

    def start_bar(name: str) -> Progress:
        task, start = bars.add_task(inert(name), total=1, left=""), monotonic()

        def update(share: float) -> None:
            bars.update(task, completed=share, left=time_left(share, monotonic() - start))

        return update

    with bars:
        yield start_bar


def _start_lines(name: str) -> Progress:
    """The lines come further apart as time passes, so a log stays short."""
    say(f"{name} ...")
    start, due = monotonic(), LINE_SECONDS

    def update(share: float) -> None:
        nonlocal due
        seconds = monotonic() - start
        if seconds >= due and (left := time_left(share, seconds)):
            due = seconds + max(LINE_SECONDS, seconds / 5)
            say(f"{name}: {share:.0%}, {left}")

    return update


def time_left(share: float, seconds: float) -> str:
    """If the rest goes at the same pace. It is empty where that would mean nothing."""
    if not 0 < share < 1 or seconds < ESTIMATE_AFTER:
        return ""
    if share < START_SHARE and seconds < START_SECONDS:
        return ""
    left = seconds * (1 - share) / share
    if left < 100:
        return f"about {math.ceil(left)} s left"
    return f"about {left / 60:.0f} min left" if left < 6000 else f"about {left / 3600:.1f} h left"
