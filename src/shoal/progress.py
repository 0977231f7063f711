"""How long jobs say how far they are. Only the command line draws anything."""

import threading
from collections.abc import Callable

type Progress = Callable[[float], None]  # called with the share that is done, 0 to 1
type Tasks = Callable[[str], Progress]  # starts a task with a name


def silent(share: float) -> None:
    """A `Progress` that shows nothing."""


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a step that takes a job from the share `start` to the share `end`."""
    return lambda share: progress(start + (end - start) * share)


class Tally:
    """The progress of a job of `total` items, which any thread may finish."""

    def __init__(self, progress: Progress, total: int) -> None:
        self._progress, self._total, self._done = progress, total, 0
        self._lock = threading.Lock()

    def add(self, count: int) -> None:
        with self._lock:
            self._done += count
            self._progress(self._done / self._total)


def no_tasks(name: str) -> Progress:
    """A `Tasks` that shows nothing."""
    return silent
