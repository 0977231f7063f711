"""Turning what a library raises on a bad file into an error that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    """For calls of a library alone. On a damaged file, those raise nearly anything."""
    try:
        yield
    except FileNotFoundError, PermissionError, MemoryError:  # which say nothing of the content
        raise
    except Exception as error:
        raise ValueError(message) from error
