"""What every kind of table offers, and opening one by its file's name."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from shoal.inputs.images import Photo

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".parquet", *WORKBOOKS)  # of tables of features
LABEL_SUFFIXES = (*SUFFIXES, ".jsonl", ".txt", ".lst")
UNLABELLED = "\ufffe"  # a non-character, for a label that the file itself marks as unknown


class CellError(ValueError):
    """A cell that is no number. The `ways_out` are options that `predict` does not have."""

    def __init__(self, fact: str, ways_out: str = "") -> None:
        super().__init__(f"{fact}; mend it{ways_out}")
        self.fact = fact


@dataclass(frozen=True)
class Block:
    """Some rows of a table."""

    places: np.ndarray  # each one's line or row
    inputs: np.ndarray | list[Photo]  # numbers (n, k), with NaN for an empty cell; or photos
    text: dict[int, list[str]]  # by column, without spaces around it


class Table(Protocol):
    path: Path
    header: list[str]
    place_word: str  # "line" or "row"
    class_columns: set[int]  # those that the file itself declares to hold classes
    remarks: list[str]  # on how it was read

    def holds_text(self, column: int) -> bool:
        """Whether it seems to, from the first rows or from its type."""

    def holds_lists(self, column: int) -> bool: ...

    def holds_photos(self, column: int) -> bool: ...

    def blocks(
        self, features: Sequence[int], text: Sequence[int], allow_empty: bool = False
    ) -> Iterator[Block]: ...


def open_table(path: Path) -> Table:
    # Arrow is slow to import.
    if path.suffix.lower() == ".parquet":
        from shoal.data.readers.parquet import ParquetTable

        return ParquetTable(path)
    from shoal.data.readers.sheets import open_sheet

    return open_sheet(path)


def text_columns(table: Table, columns: Sequence[int]) -> tuple[list[int], dict[int, list[str]]]:
    """Every row's place, and the whole of some columns."""
    places: list[int] = []
    text: dict[int, list[str]] = {column: [] for column in columns}
    for block in table.blocks((), columns):
        places += block.places.tolist()
        for column, cells in block.text.items():
            text[column] += cells
    return places, text


def check_header(table: Table) -> None:
    seen = set()
    for name in filter(None, table.header):
        if name in seen:
            raise ValueError(f"{table.path} has two columns named {name[:80]}")
        seen.add(name)
