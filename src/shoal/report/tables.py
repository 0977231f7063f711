"""A table that both the page and the terminal can show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Column(NamedTuple):
    """A header that is shown as it is, which any header with a user's text must be."""

    name: str
    numeric: bool = False  # numbers go to the right


@dataclass(frozen=True)
class Table:
    headers: Sequence[str | Column]  # a string that starts with ">" stands for a numeric Column
    rows: Sequence[Sequence[object]]
    note: str = ""
    best: int | None = None  # a row to mark
    title: str = ""

    @property
    def columns(self) -> list[Column]:
        return [_as_column(header) for header in self.headers]


def _as_column(header: str | Column) -> Column:
    if isinstance(header, Column):
        return header
    return Column(header.removeprefix(">"), numeric=header.startswith(">"))
