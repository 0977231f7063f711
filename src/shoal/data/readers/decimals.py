"""Cells as numbers, whether a point or a comma marks their decimals."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow
import pyarrow.compute as pc

from shoal.data.readers.table import CellError
from shoal.text import quoted, shortened

if TYPE_CHECKING:
    from shoal.data.readers.delimited import Sheet

FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.+-"}
SPELLINGS = {",": ".", "\N{MINUS SIGN}": "-", **FULL_WIDTH}
DECIMAL = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
EMPTY = ["", "na", "n/a", "#n/a", "nan", "null", "none", "?"]


def is_number(cell: str) -> bool:
    """True, False and the words for a missing value count too."""
    plain = cell.translate(str.maketrans(SPELLINGS)).lower()
    return bool(re.fullmatch(DECIMAL, plain)) or plain in ("true", "false", *EMPTY)


class Numbers:
    """Reads some columns of a sheet's blocks, and watches how their decimals are marked."""

    def __init__(self, sheet: Sheet, columns: Sequence[int], allow_empty: bool) -> None:
        self.sheet, self.columns, self.allow_empty = sheet, columns, allow_empty
        self._first: dict[str, str] = {}  # where each mark was first seen
        self._decimal = set() if sheet.separator == ";" else {"."}  # marks that are not thousands'

    def __call__(self, lines: np.ndarray, table: Any, parsed: np.ndarray | None) -> np.ndarray:
        """(rows, columns), from Arrow's own numbers if it has `parsed` them."""
        if not self.columns:
            return np.empty((len(lines), 0))
        if parsed is None:
            parsed = self._from_text(lines, table)
        elif "." not in self._first and parsed.dtype.kind == "f":
            for row, column in np.argwhere(parsed != np.rint(parsed))[:1]:
                self._first["."] = f"{parsed[row, column]} on {self.sheet.place_word} {lines[row]}"
        if len(self._first) > 1 or self._first.keys() - self._decimal:
            raise ValueError(
                f"{self.sheet.path} has {' and '.join(self._first.values())}, so it is not clear "
                "what marks decimals; save it with decimal points, commas between the cells, and "
                "no thousands separators"
            )
        return parsed

    def _from_text(self, lines: np.ndarray, table: Any) -> np.ndarray:
        """The cells are worked on all at once, column after column."""
        chunks = [chunk for i in self.columns for chunk in table[str(i)].chunks]
        cells = plain = pc.utf8_trim_whitespace(pyarrow.concat_arrays(chunks))
        text = cells.buffers()[2].to_pybytes()
        for sign in "," if text.isascii() else SPELLINGS:
            if sign.encode() in text:
                plain = pc.replace_substring(plain, sign, SPELLINGS[sign])
        values = _floats(plain)
        if (bad := ~np.isfinite(values)).any():
            if self.allow_empty:
                bad &= ~_is_one_of(cells, EMPTY)
            if bad.any():
                self._refuse(lines, cells, bad)
        for mark in ".,":
            if mark.encode() in text and not (mark in self._first and mark in self._decimal):
                self._watch(lines, cells, mark)
        return np.ascontiguousarray(values.reshape(-1, len(lines)).T)

    def _watch(self, lines: np.ndarray, cells: Any, mark: str) -> None:
        marked = pc.match_substring(cells, mark)
        first = pc.index(marked, True).as_py()
        cell, line = shortened(cells[first].as_py(), 40), lines[first % len(lines)]
        self._first.setdefault(mark, f"{cell} on {self.sheet.place_word} {line}")
        if mark not in self._decimal and (
            pc.match_substring_regex(cells.filter(marked), THOUSANDS).false_count
        ):
            self._decimal.add(mark)

    def _refuse(self, lines: np.ndarray, cells: Any, bad: np.ndarray) -> None:
        row, column = np.argwhere(bad.reshape(-1, len(lines)).T)[0]
        cell, sheet = cells[int(column * len(lines) + row)].as_py(), self.sheet
        found = f"{quoted(cell)}, which is not a number" if cell else "no value"
        skip = ", drop such rows with --skip-bad" if cell.lower() in EMPTY else ""
        raise CellError(
            f"{sheet.path}, {sheet.place_word} {lines[row]}: column "
            f"{shortened(sheet.header[self.columns[column]], 80)} has {found}",
            f"{skip}, or leave the column out with --ignore",
        )


def _is_one_of(cells: Any, words: list[str]) -> np.ndarray:
    return pc.is_in(pc.ascii_lower(cells), pyarrow.array(words)).to_numpy(zero_copy_only=False)


def _floats(cells: Any) -> np.ndarray:
    """True is 1 and False is 0. NaN for each cell that is no number."""
    try:
        return cells.cast(pyarrow.float64()).to_numpy()
    except pyarrow.ArrowInvalid:
        numbers = pc.if_else(pc.match_substring_regex(cells, DECIMAL), cells, "nan")
        values = numbers.cast(pyarrow.float64()).to_numpy()
        return np.select(
            [_is_one_of(cells, ["true"]), _is_one_of(cells, ["false"])], [1, 0], values
        )
