"""Finding the separator and the header of a CSV file, or of what can be written as one."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from shoal.data.readers.delimited import Opener, Sheet, text_errors
from shoal.data.readers.errors import failing_as
from shoal.data.readers.table import WORKBOOKS
from shoal.inputs.images import SUFFIXES as PHOTO_SUFFIXES
from shoal.text import listing, quoted

SEPARATORS = "\t;|,"  # the comma is last, since the others may come with decimal commas
HEAD = 50  # lines that show the layout
_PHOTO = "|".join(map(re.escape, sorted(PHOTO_SUFFIXES)))
PATH_AND_LABEL = re.compile(rf"(.+?(?:{_PHOTO}))(?:\s+(.*))?|(\S+)\s*(.*)", re.IGNORECASE)


def open_sheet(path: Path) -> Sheet:
    suffix, opener = path.suffix.lower(), partial(path.open, encoding="utf-8-sig")
    with text_errors(path):
        if suffix in WORKBOOKS:
            return _workbook(path)
        if suffix == ".jsonl":
            with opener() as file:
                return _of_rows(path, _json_rows(path, file), first_line=0)
        sheet = _sheet(path, opener, SEPARATORS)
        if suffix in (".txt", ".lst") and len(sheet.header) == 1:
            with opener() as file:
                return _of_rows(path, map(_path_and_label, file))
        return sheet


def _sheet(path: Path, opener: Opener, separators: str, first_line: int = 1) -> Sheet:
    """Title rows above the header are passed over."""
    with opener() as file:
        head = list(islice(file, HEAD))
    separator, width = _layout(head, separators)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    least, above = max(width - 1, min(width, 2), 1), 0  # an index column's heading is empty
    for row in reader:
        if _filled(row) >= least:
            header, lines = [cell.strip() for cell in row], reader.line_num
            while not header[-1]:
                header.pop()
            examples = list(islice(filter(_filled, reader), 3))
            return Sheet(path, opener, separator, header, examples, above, lines, first_line)
        above = reader.line_num
    raise ValueError(f"{path} is empty")


def _filled(row: Sequence[str]) -> int:
    return len(row) - list(map(str.strip, row)).count("")


def _separates(separator: str, head: list[str]) -> bool:
    """Whether it is worth a try. A very long line without it would be one cell too long."""
    long_lines = [line for line in head if len(line) > csv.field_size_limit()]
    return any(separator in line for line in head) and all(separator in x for x in long_lines)


def _layout(head: list[str], separators: str) -> tuple[str, int]:
    """The separator, and the usual number of filled cells in a row."""
    first = next(filter(str.strip, head), "")
    if "," in first and not set(first) & set(separators[:-1]):
        widths = {len(row) for row in csv.reader(head) if row}
        separators = "," if len(widths) == 1 else separators  # then any others lie inside cells
    for separator in separators:
        if separator != separators[-1] and not _separates(separator, head):
            continue
        counts = [n for row in csv.reader(head, delimiter=separator) if (n := _filled(row))]
        width = max(counts, key=lambda n: (counts.count(n), n), default=0)
        if width > 1:
            break
    return separator, width


def _of_rows(path: Path, rows: Iterable[Sequence[Any]], first_line: int = 1) -> Sheet:
    """A line for each row, so that messages name the right one."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return _sheet(path, partial(io.StringIO, text.getvalue()), ",", first_line)


def _cell(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None else " ".join(str(value).splitlines())


def _workbook(path: Path) -> Sheet:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    damaged = f"{path} is cut short, has a password or a very distant cell, or is not a workbook"
    with failing_as(damaged), CalamineWorkbook.from_path(path) as book:
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
        filled = [sheet for sheet in sheets if sheet.height]
    if not filled:
        raise ValueError(f"{path} is empty")
    largest = max(filled, key=lambda sheet: sheet.height * sheet.width)
    with failing_as(damaged):
        rows = largest.to_python(skip_empty_area=False)
        first_row = largest.to_python(nrows=1)
        alike = [sheet.name for sheet in filled if sheet.to_python(nrows=1) == first_row]
    if len(alike) > 1:  # a backup, or a sheet for each split
        raise ValueError(
            f"{path} has sheets with the same columns: {listing(alike)}; "
            "put all the data in one, and delete or hide the others"
        )
    sheet = _of_rows(path, rows)
    sheet.place_word = "row"
    if len(filled) > 1:
        sheet.remarks.append(
            f"Of {path.name}, only the largest sheet is read: {quoted(largest.name)}."
        )
    return sheet


def _json_rows(path: Path, lines: Iterable[str]) -> list[list[Any]]:
    """A header, and then a row for each line."""
    records = []
    for number, line in enumerate(lines, 1):
        with failing_as(f"{path}, line {number} is not a JSON object"):
            record = dict(json.loads(line) if line.strip() else {})
            json.dumps(record, ensure_ascii=False).encode()  # half a surrogate pair is no text
        records.append(record)
    header = list({key: None for record in records for key in record})
    return [header, *([record.get(key) for key in header] for record in records)]


def _path_and_label(line: str) -> list[str]:
    """Either may hold spaces, if the path ends as a photo's does. Numbers are columns apart."""
    match = PATH_AND_LABEL.fullmatch(line.strip())
    if not match or line.startswith("#"):
        return []
    path, rest = match[1] or match[3], match[2] or match[4] or ""
    if not rest and (numbered := re.fullmatch(r"([0-9]+) (\S+)", path)):
        return list(numbered.groups())
    return [path, *rest.split()] if re.fullmatch(r"[-0-9.\s]+", rest) else [path, rest]
