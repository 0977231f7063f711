"""CSV files as spreadsheets save them: the separator, the header and the rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from shoal.data.readers.cells import Block

SUFFIXES = (".csv", ".tsv")
SEPARATORS = "\t;|,"  # the comma is last, since the others may come with decimal commas
HEAD = 50  # lines that show the layout
NUMBER = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class Sheet:
    path: Path
    separator: str
    header: list[str]
    blocks: Iterator["Block"]


@contextmanager
def open_sheet(path: Path) -> Iterator[Sheet]:
    """Title rows above the header, and empty rows anywhere, are passed over."""
    from shoal.data.readers.cells import read_blocks  # Arrow is slow to import

    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            head = list(islice(file, HEAD))
            separator, width = _layout(head)
            lines = chain(head, file)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            header = _header(path, reader, width)
            blocks = read_blocks(path, lines, reader.line_num, separator, len(header))
            yield Sheet(path, separator, header, blocks)
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
        except csv.Error as error:
            raise ValueError(
                f"{path} is not a CSV file ({error}); is a quote left open?"
            ) from error


def _header(path: Path, rows: Iterator[list[str]], width: int) -> list[str]:
    least = max(width - 1, min(width, 2))  # an index column's heading is empty
    header = [cell.strip() for cell in next((row for row in rows if _filled(row) >= least), [])]
    if not header or not width:
        raise ValueError(f"{path} is empty")
    while not header[-1]:
        header.pop()
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        numbers = all(map(NUMBER.fullmatch, twice))
        cause = "no header row; add one" if numbers else f"two columns named {twice[0]}"
        raise ValueError(f"{path} has {cause}")
    return header


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _layout(head: list[str]) -> tuple[str, int]:
    """The separator, and the usual number of filled cells in a row."""
    for separator in SEPARATORS:
        counts = [n for row in csv.reader(head, delimiter=separator) if (n := _filled(row))]
        width = max(counts, key=lambda n: (counts.count(n), n), default=0)
        if width > 1:
            break
    return separator, width
