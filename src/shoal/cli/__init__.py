"""The command line: arguments, tables and progress bars. Heavy imports wait until they are used."""

import gc
import io
import sys

import typer

from shoal.cli.commands import app


def run() -> int:
    """The `shoal` program."""
    # The imports make very many objects that last. Searching them for garbage, again and again
    # and once more at exit, only slows a short run.
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status


def main(arguments: list[str] | None = None) -> int:
    """Run a command. A user's mistake is one line on standard error, and exit status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        return app(arguments or ["--help"], prog_name="shoal", standalone_mode=False) or 0
    except BrokenPipeError:
        return 1
    except (typer.TyperException, ValueError, OSError, MemoryError) as error:
        from shoal.cli.terminal import say

        message = error.format_message() if hasattr(error, "format_message") else str(error)
        say(f"shoal: {' '.join(message.split()) or type(error).__name__}")
        return 2
