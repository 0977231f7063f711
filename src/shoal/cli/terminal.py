"""Messages. Users' text is never read as control codes."""

import sys

from shoal.text import inert


def say(message: str) -> None:
    """One line on standard error."""
    sys.stderr.write(inert(message) + "\n")
