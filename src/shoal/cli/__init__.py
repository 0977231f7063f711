"""The command line: arguments, tables and progress bars. Heavy imports wait until they are used."""

import gc
import sys

import typer

from shoal.cli.commands import app
from shoal.cli.terminal import drop_unwritten_output, is_closed_pipe, prepare_streams, say


def run() -> int:
    """The `shoal` program."""
    # The imports make very many objects that last. Searching them for garbage, again and again
    # and once more at exit, only slows a short run.
    gc.set_threshold(100_000)
    status = main()
    drop_unwritten_output()
    gc.freeze()
    return status


def main(arguments: list[str] | None = None) -> int:
    """Run a command. A user's mistake is one line on standard error, and exit status 2.

    Without `arguments` Typer reads the program's, and only then expands *.jpg on Windows.
    """
    prepare_streams()
    if not (sys.argv[1:] if arguments is None else arguments):
        arguments = ["--help"]
    try:
        status = app(arguments, prog_name="shoal", standalone_mode=False) or 0
        sys.stdout.flush()
    except (typer.TyperException, ValueError, OSError, MemoryError) as error:
        if is_closed_pipe(error):
            return 1
        say(f"shoal: {' '.join(_message(error).split()) or type(error).__name__}")
        return 2
    return status


def _message(error: Exception) -> str:
    """Typer passes on Pydantic's words, which leave out the value that was given."""
    message = error.format_message() if hasattr(error, "format_message") else str(error)
    problems = getattr(error.__cause__, "errors", None)
    if isinstance(error, typer.BadParameter) and problems:
        given = problems()[0]["input"]
        return message.replace("Value error, ", "").replace("Input should", f"{given!r} should")
    return message
