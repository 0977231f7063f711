"""Users' text and settings, made fit to show."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_UNPRINTABLE = (
    *range(0x20),
    *range(0x7F, 0xA0),
    *range(0x2028, 0x202F),  # line separators, and the overrides that reorder the rest of a line
    *range(0x2066, 0x206A),  # bidirectional isolates, which reorder it too
    *range(0xD800, 0xE000),
    0xFFFE,
    0xFFFF,
)
LINE = 80
_SIGNED = re.compile(r"[-+]\d+(\.\d+)?")
_SPELT = {code: ascii(chr(code))[1:-1] for code in _UNPRINTABLE}


def inert(text: object) -> str:
    """`text` with its control characters spelt out."""
    text = str(text)
    return text if text.isprintable() else text.translate(_SPELT)


def cell_text(value: object) -> str:
    """`value` for a CSV file. A spreadsheet would run =1+1, so it gets an apostrophe in front."""
    text = inert(value)
    formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _SIGNED.fullmatch(text)
    return "'" + text if formula else text


def listing(items: Sequence[object], most: int = 5) -> str:
    """The first few items, each within a line, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(shortened(str(item), 2 * LINE) for item in items[:most]) + more


def quoted(cell: object) -> str:
    """A user's text for a message, in quotes and within a line."""
    return repr(shortened(str(cell), LINE))


def install_extra(name: str) -> str:
    return f'pip install ".[{name}]" in shoal\'s folder'


def shortened(text: str, most: int) -> str:
    """With the middle left out, since names that are alike differ at one end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def setting_text(value: Any) -> str:
    """A value as `--grid` takes it."""
    if isinstance(value, tuple | list):
        return "x".join(map(setting_text, value)) or "none"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def settings_text(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={setting_text(value)}" for name, value in settings.items())
