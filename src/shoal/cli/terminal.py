"""Messages, and the standard streams. Users' text is never read as control codes."""

import errno
import io
import os
import sys
from pathlib import Path

from shoal.text import inert


def say(message: str) -> None:
    """One line on standard error."""
    sys.stderr.write(inert(message) + "\n")


def prepare_streams() -> None:
    """Make both take any text. What is written to one that was closed from the start is dropped."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w", encoding="utf-8"))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def drop_unwritten_output() -> None:
    """Python would try to write it once more at exit, and print the error."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def is_closed_pipe(error: Exception) -> bool:
    """As when `head` has read enough. Windows calls that an invalid argument."""
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        return error.filename is None and not sys.stdout.isatty()
    return isinstance(error, BrokenPipeError)
