"""The rows of a CSV file as columns of text, a block of lines at a time."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute as pc

BLOCK_CELLS = 2**18


@dataclass(frozen=True)
class Block:
    """Rows that are not empty. Each has at least the header's number of cells, without spaces."""

    lines: np.ndarray  # each row's line in the file
    starts: np.ndarray  # where each row begins in `cells`
    cells: Any  # an Arrow array of text

    def take(self, columns: Sequence[int]) -> Any:
        """The cells of some columns, row by row."""
        return self.cells.take(np.add.outer(self.starts, np.asarray(columns, np.intp)).ravel())

    def text(self, column: int | None) -> list[str]:
        return [] if column is None else self.take([column]).to_pylist()


def read_blocks(
    path: Path, file: Iterator[str], done: int, separator: str, width: int
) -> Iterator[Block]:
    """The rest of `file`, of which `done` lines have been read."""
    while lines := list(islice(file, BLOCK_CELLS // width + 1)):
        if any('"' in line for line in lines):
            ends, rows = _quoted_rows(lines, file, separator)
        else:
            ends, rows = 1 + np.arange(len(lines)), pc.split_pattern(lines, separator)
        block, done = _whole_rows(path, done + ends, rows, width), done + ends[-1]
        if len(block.lines):
            yield block


def _quoted_rows(lines: list[str], rest: Iterator[str], separator: str) -> tuple[np.ndarray, Any]:
    """A quoted cell may hold separators, and go on over several lines."""
    reader = csv.reader(chain(lines, rest), delimiter=separator, skipinitialspace=True)
    ends, rows = [], []
    while reader.line_num < len(lines):
        rows.append(next(reader) or [""])
        ends.append(reader.line_num)
    return np.array(ends), pyarrow.array(rows, pyarrow.list_(pyarrow.string()))


def _whole_rows(path: Path, lines: np.ndarray, rows: Any, width: int) -> Block:
    """Empty rows are dropped, and so are empty cells beyond the header's."""
    cells, edges = pc.utf8_trim_whitespace(rows.flatten()), rows.offsets.to_numpy()
    starts, stops = edges[:-1], edges[1:]
    before = np.r_[0, np.cumsum(pc.binary_length(cells).to_numpy())]  # characters before each cell
    filled = before[stops] > before[starts]
    overflows = before[stops] > before[np.minimum(starts + width, stops)]
    if len(bad := np.flatnonzero(filled & ((stops - starts < width) | overflows))):
        count = stops[bad[0]] - starts[bad[0]]
        raise ValueError(f"{path}, line {lines[bad[0]]}: {count} cells, but the header has {width}")
    return Block(lines[filled], starts[filled], cells)
