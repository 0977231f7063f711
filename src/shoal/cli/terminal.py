"""Writing to the terminal. Users' text is never read as markup or as control codes."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console, RenderableType

from shoal.progress import Progress, Tasks

CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}


def inert(text: object) -> str:
    """`text` with its control characters spelt out."""
    return str(text).translate(CONTROLS)


def say(message: str) -> None:
    """One line on standard error."""
    sys.stderr.write(inert(message) + "\n")


def show(table: RenderableType, stderr: bool = False) -> None:
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 120
    console.print(table)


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
