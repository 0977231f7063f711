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
LEAST_SHARE = 0.01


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
        task, time_left = bars.add_task(inert(name), total=1, left=""), TimeLeft()

        def update(share: float) -> None:
            bars.update(task, completed=share, left=time_left.at(share))

        return update

    with bars:
        yield start_bar


def _start_lines(name: str) -> Progress:
    """The lines come further apart as time passes, so a log stays short."""
    say(f"{name} ...")
    time_left, due = TimeLeft(), LINE_SECONDS

    def update(share: float) -> None:
        nonlocal due
        left, seconds = time_left.at(share), time_left.seconds
        if left and seconds >= due:
            due = seconds + max(LINE_SECONDS, seconds / 5)
            say(f"{name}: {share:.0%}, {left}")

    return update


class TimeLeft:
    """An estimate for one task, if the rest goes at the pace so far."""

    def __init__(self) -> None:
        self.start = monotonic()
        self.first: tuple[float, float] | None = None  # the first share above 0, and its seconds

    @property
    def seconds(self) -> float:
        return monotonic() - self.start

    def at(self, share: float) -> str:
        """It is empty until the pace has settled."""
        if not 0 < share < 1 or not self._has_settled(share, seconds := self.seconds):
            return ""
        left = seconds * (1 - share) / share
        if left < 100:
            return f"about {math.ceil(left)} s left"
        if left < 6000:
            return f"about {left / 60:.0f} min left"
        return f"about {left / 3600:.1f} h left"

    def _has_settled(self, share: float, seconds: float) -> bool:
        """Loading and compiling slow the start, so the pace since then must confirm the whole's."""
        first_share, first_seconds = self.first = self.first or (share, seconds)
        enough = START_SHARE if seconds < START_SECONDS else LEAST_SHARE
        if share < enough or seconds < ESTIMATE_AFTER or seconds == first_seconds:
            return False
        pace_since = (share - first_share) / (seconds - first_seconds)
        return 0 < pace_since <= 2 * share / seconds
