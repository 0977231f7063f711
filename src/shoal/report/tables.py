"""A table that both the page and the terminal can show."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]  # one that starts with ">" is over numbers, which go to the right
    rows: Sequence[Sequence[object]]
    note: str = ""
    best: int | None = None  # a row to mark
    title: str = ""

    @property
    def columns(self) -> list[tuple[str, bool]]:
        """Each column's name, and whether it holds numbers."""
        return [(name.removeprefix(">"), name.startswith(">")) for name in self.headers]
