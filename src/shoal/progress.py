"""How long jobs say how far they are. Only the command line draws anything."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[float], None]  # called with the share that is done, 0 to 1
Tasks: TypeAlias = Callable[[str], Progress]  # starts a task with a name


def silent(share: float) -> None:
    """A `Progress` that shows nothing."""


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """The progress of a step that takes a job from the share `start` to the share `end`."""
    return lambda share: progress(start + (end - start) * share)


def no_tasks(name: str) -> Progress:
    """A `Tasks` that shows nothing."""
    return silent
