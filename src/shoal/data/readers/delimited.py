"""The rows of a CSV file. Arrow parses them, a block of lines on each thread.

It takes only rows of one length, and does not say which line it is on. So a block with anything
irregular, such as an empty row, is first written out again by Python's reader, which does.
"""

import csv
import io
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import IO, Any, Self

import numpy as np
import pyarrow
import pyarrow.compute as pc
import pyarrow.csv

from shoal.compute.threads import map_threads, thread_count
from shoal.data.readers.decimals import Numbers, is_number
from shoal.data.readers.table import Block

BLOCK_CHARACTERS = 2**22
COLUMN_CHARACTERS = 2**12  # at least, for each column, since Arrow takes a while to start one
EMPTY_ROW = re.compile(r'\n[\s,;|"]*\n')

Opener = Callable[[], IO[str]]


@dataclass(eq=False)
class Sheet:
    path: Path
    opener: Opener
    separator: str
    header: list[str]
    examples: list[list[str]]  # the first rows
    lines_above: int  # the header
    lines_to_skip: int  # to the first row
    first_line: int = 1  # the number of the file's first
    place_word: str = "line"
    class_columns: set[int] = field(default_factory=set)
    remarks: list[str] = field(default_factory=list)

    def without_header(self) -> Self:
        """For a file whose first row is data. The columns are called 1, 2 and so on."""
        numbers = [str(number) for number in range(1, len(self.header) + 1)]
        examples = [self.header, *self.examples]
        return replace(self, header=numbers, examples=examples, lines_to_skip=self.lines_above)

    def holds_text(self, column: int) -> bool:
        cells = (row[column].strip() for row in self.examples if column < len(row))
        return not all(map(is_number, cells))

    def holds_lists(self, column: int) -> bool:
        return False

    def holds_photos(self, column: int) -> bool:
        return False

    def blocks(
        self, features: Sequence[int], text: Sequence[int], allow_empty: bool = False
    ) -> Iterator[Block]:
        numbers = Numbers(self, features, allow_empty)
        with text_errors(self.path), self.opener() as file:
            pieces, lock = enumerate(self._pieces(file)), threading.Lock()

            def parse_next(_: int) -> tuple[int, Any] | None:
                with lock:  # one thread reads while the others parse
                    found = next(pieces, None)
                return found and (found[0], self._parsed(*found[1], features, text))

            while wave := dict(filter(None, map_threads(parse_next, range(8 * thread_count())))):
                for lines, table, values in map(wave.pop, sorted(wave)):
                    if len(lines):
                        cells = {i: pc.utf8_trim_whitespace(table[str(i)]) for i in text}
                        texts = {i: column.to_pylist() for i, column in cells.items()}
                        yield Block(lines, numbers(lines, table, values), texts)

    def _pieces(self, file: IO[str]) -> Iterator[tuple[np.ndarray, str]]:
        """Whole rows, with the numbers of their lines."""
        line = self.first_line + len(list(islice(file, self.lines_to_skip)))
        size = max(BLOCK_CHARACTERS, COLUMN_CHARACTERS * len(self.header))
        while piece := file.read(size):
            more, quotes = [piece], piece.count('"') if '"' in piece else 0
            for rest in file:  # to the end of the line, and of a quoted cell
                more.append(rest)
                quotes += rest.count('"')
                if quotes % 2 == 0:
                    break
            piece = "".join(more)
            count = piece.count("\n", 0, -1) + 1
            yield np.arange(line, line + count), piece
            line += count

    def _parsed(
        self, lines: np.ndarray, piece: str, features: Sequence[int], text: Sequence[int]
    ) -> tuple[np.ndarray, Any, np.ndarray | None]:
        """Each row's line, the columns, and the features if they are all plain numbers."""
        # Arrow wants no space before an opening quote.
        regular = '"' not in piece or f'{self.separator} "' not in piece
        # Between semicolons a point may separate thousands, which takes a look at the text.
        if regular and features and not (self.separator == ";" and "." in piece):
            # Whole numbers are quicker to read as such, but Arrow would take 0x10 for one too.
            may_be_whole = not any(sign in piece for sign in ".xX")
            for kind in ("int32", "float64") if may_be_whole else ("float64",):
                table = self._by_arrow(piece, dict.fromkeys(features, kind), text)
                if table is not None and len(table) == len(lines):
                    numbers = table.select([str(i) for i in features])
                    (batch,) = numbers.combine_chunks().to_batches()
                    values = np.asarray(batch.to_tensor(row_major=True))
                    if kind == "int32" and 0 <= values.min() <= values.max() <= 255:
                        values = values.astype(np.uint8)  # pixels, which wait in less memory
                    if kind == "int32" or np.isfinite(values).all():
                        return lines, table.select([str(i) for i in text]), values
        columns, table = [*features, *text], None
        if regular and not EMPTY_ROW.search("\n" + piece.removesuffix("\n") + "\n"):
            table = self._by_arrow(piece, {}, columns)
        if table is None or len(table) != len(lines):
            lines, piece = self._made_regular(int(lines[0]), piece)
            table = self._by_arrow(piece, {}, columns)
        return lines, table, None

    def _by_arrow(self, piece: str, numbers: dict[int, str], text: Sequence[int]) -> Any:
        """An Arrow table whose columns are named by their positions, or None if it fails."""
        types = {str(i): kind for i, kind in (numbers | dict.fromkeys(text, "string")).items()}
        content, names = piece.encode(), [str(i) for i in range(len(self.header))]
        try:
            return pyarrow.csv.read_csv(
                pyarrow.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(content) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values='"' in piece),
                pyarrow.csv.ConvertOptions(
                    column_types=types, null_values=[], include_columns=list(types)
                ),
            )
        except pyarrow.ArrowInvalid:
            return None

    def _made_regular(self, line: int, piece: str) -> tuple[np.ndarray, str]:
        """Empty rows are dropped, and so are empty cells beyond the header's."""
        reader = csv.reader(io.StringIO(piece), delimiter=self.separator, skipinitialspace=True)
        out, lines, width = io.StringIO(), [], len(self.header)
        writer = csv.writer(out, delimiter=self.separator, quoting=csv.QUOTE_ALL)
        for row in reader:
            if not any(map(str.strip, row)):
                continue
            lines.append(line + reader.line_num - 1)
            if len(row) < width or any(map(str.strip, row[width:])):
                raise ValueError(
                    f"{self.path}, {self.place_word} {lines[-1]}: {len(row)} cells, "
                    f"but the header has {width}"
                )
            writer.writerow(row[:width])
        return np.array(lines, int), out.getvalue()


@contextmanager
def text_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise ValueError(f"{path} is not a CSV file ({error}); is a quote left open?") from error
