"""A command as a line that can be pasted into a shell.

A page spells control characters out, so a word that has any needs the shell's own escapes.
"""

import os
import re
import shlex
import sys
from collections.abc import Sequence

from shoal.text import inert

POWERSHELL_QUOTES = '"“”„'


def command_line(words: Sequence[object]) -> str:
    """For the shells of this system."""
    quote = windows_word if sys.platform == "win32" else unix_word
    return " ".join(quote(str(word)) for word in words)


def unix_word(word: str) -> str:
    if inert(word) == word:
        return shlex.quote(word)
    escaped = re.sub(rb"[^\w ./-]", lambda byte: b"\\%03o" % ord(byte[0]), os.fsencode(word))
    return f"$'{escaped.decode()}'"


def windows_word(word: str) -> str:
    """For PowerShell. cmd reads it alike, unless it needs an escape or has a %VARIABLE%."""
    if re.fullmatch(r"[\w=:./-]+", word):
        return word
    escaped = "".join(map(_powershell_character, word))
    last_backslashes = word[len(word.rstrip("\\")) :]  # twice, or they would escape the quote
    return f'"{escaped}{last_backslashes}"'


def _powershell_character(character: str) -> str:
    if character in POWERSHELL_QUOTES or inert(character) != character:
        return f"$([char]{ord(character)})"
    return "`" + character if character in "$`" else character
