"""Cells as numbers, whether a point or a comma marks their decimals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute as pc

from shoal.data.readers.cells import Block
from shoal.data.readers.sheets import Sheet

FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.+-"}
SPELLINGS = {",": ".", "\N{MINUS SIGN}": "-", **FULL_WIDTH}
DECIMAL = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


class Numbers:
    """Reads some columns of a sheet's blocks, and watches how their decimals are marked."""

    def __init__(self, sheet: Sheet, columns: Sequence[int]) -> None:
        self.sheet, self.columns = sheet, columns
        self._first: dict[str, str] = {}  # where each mark was first seen
        self._decimal = set() if sheet.separator == ";" else {"."}  # marks that are not thousands'

    def __call__(self, block: Block) -> np.ndarray:
        cells = plain = block.take(self.columns)
        text = cells.buffers()[2].to_pybytes()  # all at once, which is far quicker to search
        for sign in "," if text.isascii() else SPELLINGS:
            if sign.encode() in text:
                plain = pc.replace_substring(plain, sign, SPELLINGS[sign])
        values = _floats(plain)
        if not np.isfinite(values).all():
            self._refuse(block, cells, int(np.isfinite(values).argmin()))
        for mark in ".,":
            if mark.encode() in text and not (mark in self._first and mark in self._decimal):
                self._watch(block, cells, mark)
        if len(self._first) > 1 or self._first.keys() - self._decimal:
            raise ValueError(
                f"{self.sheet.path} has {' and '.join(self._first.values())}, so it is not clear "
                "what marks decimals; save it with decimal points, commas between the cells, and "
                "no thousands separators"
            )
        return values.reshape(len(block.lines), -1)

    def _watch(self, block: Block, cells: Any, mark: str) -> None:
        marked = pc.match_substring(cells, mark)
        first = pc.index(marked, True).as_py()
        line = block.lines[first // len(self.columns)]
        self._first.setdefault(mark, f"{cells[first]} on line {line}")
        if mark not in self._decimal and (
            pc.match_substring_regex(cells.filter(marked), THOUSANDS).false_count
        ):
            self._decimal.add(mark)

    def _refuse(self, block: Block, cells: Any, position: int) -> None:
        (row, column), cell = divmod(position, len(self.columns)), cells[position].as_py()
        found = f"{cell!r}, which is not a number" if cell else "no value"
        raise ValueError(
            f"{self.sheet.path}, line {block.lines[row]}: column "
            f"{self.sheet.header[self.columns[column]]} has {found}; mend it, or remove the column"
        )


def _floats(cells: Any) -> np.ndarray:
    """NaN for each cell that is no number."""
    try:
        return cells.cast(pyarrow.float64()).to_numpy()
    except pyarrow.ArrowInvalid:
        numbers = pc.if_else(pc.match_substring_regex(cells, DECIMAL), cells, "nan")
        return numbers.cast(pyarrow.float64()).to_numpy()
