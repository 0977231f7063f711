"""CSV files as spreadsheets save them: the separator, the header, the rows and their numbers."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

SUFFIXES = (".csv", ".tsv")
SEPARATORS = "\t;|,"  # the comma is last, since the others may come with decimal commas
HEAD = 50  # lines that show the layout
NUMBER = re.compile(r"[-+]?[0-9.,]+([eE][-+]?[0-9]+)?")
THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")


@dataclass(frozen=True)
class Sheet:
    path: Path
    separator: str
    header: list[str]
    rows: Iterator[tuple[int, list[str]]]  # the line's number, and as many cells as the header has


@contextmanager
def open_sheet(path: Path) -> Iterator[Sheet]:
    """Title rows above the header, and empty rows anywhere, are passed over."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            head = list(islice(file, HEAD))
            separator, width = _layout(head)
            reader = csv.reader(chain(head, file), delimiter=separator, skipinitialspace=True)
            # An index column's heading is empty, so a header may be one cell short.
            header = next(
                (row for row in reader if _filled(row) >= max(width - 1, min(width, 2))), None
            )
            if header is None or not width:
                raise ValueError(f"{path} is empty")
            header = [cell.strip() for cell in header]
            while not header[-1]:
                header.pop()
            if twice := [name for name, count in Counter(header).items() if name and count > 1]:
                numbers = all(map(NUMBER.fullmatch, twice))
                cause = "no header row; add one" if numbers else f"two columns named {twice[0]}"
                raise ValueError(f"{path} has {cause}")
            rows = ((reader.line_num, row) for row in reader if any(map(str.strip, row)))
            yield Sheet(path, separator, header, _whole(path, rows, len(header)))
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
        except csv.Error as error:
            raise ValueError(
                f"{path} is not a CSV file ({error}); is a quote left open?"
            ) from error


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


def _whole(
    path: Path, rows: Iterator[tuple[int, list[str]]], width: int
) -> Iterator[tuple[int, list[str]]]:
    for line, cells in rows:
        if len(cells) < width or _filled(cells[width:]):
            raise ValueError(f"{path}, line {line}: {len(cells)} cells, but the header has {width}")
        yield line, cells[:width]


class Numbers:
    """Reads some columns of a sheet's rows, and watches how their decimals are marked."""

    def __init__(self, sheet: Sheet, columns: Sequence[int]) -> None:
        self.sheet, self.columns = sheet, columns
        self._first: dict[str, str] = {}  # where each mark was first seen
        self._decimal = (
            {"."} if sheet.separator != ";" else set()
        )  # marks that cannot be thousands'

    def __call__(self, line: int, row: Sequence[str]) -> np.ndarray:
        cells = [row[i] for i in self.columns]
        text = "\0".join(cells)
        for mark in ".,":
            if mark in text and (mark not in self._first or mark not in self._decimal):
                marked = [cell.strip() for cell in cells if mark in cell]
                self._first.setdefault(mark, f"{marked[0]} on line {line}")
                if not all(map(THOUSANDS.fullmatch, marked)):
                    self._decimal.add(mark)
        numbers = text.replace(",", ".").replace("\N{MINUS SIGN}", "-").split("\0")
        if (values := _parsed(numbers)) is None or len(values) != len(cells):
            i = next(
                i for i, cell in enumerate(numbers) if _parsed([cell]) is None or "\0" in cells[i]
            )
            column = self.sheet.header[self.columns[i]]
            found = f"{cells[i]!r}, which is not a number" if cells[i].strip() else "no value"
            raise ValueError(
                f"{self.sheet.path}, line {line}: column {column} has {found}; "
                "mend it, or remove the column"
            )
        return values

    def check(self) -> None:
        """Refuse the rows so far if a mark in them could separate thousands."""
        if len(self._first) > 1 or self._first.keys() - self._decimal:
            raise ValueError(
                f"{self.sheet.path} has {' and '.join(self._first.values())}, so it is not clear "
                "what marks decimals; save it with decimal points, commas between the cells, and "
                "no thousands separators"
            )


def _parsed(cells: list[str]) -> np.ndarray | None:
    try:
        values = np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return None
    return values if np.isfinite(values).all() else None
