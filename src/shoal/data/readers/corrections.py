"""The rows.csv of an audit, as a table of labels for the data that was audited.

It holds no inputs. Its columns `source` and `reading` say what to read and how, and each of its
rows then picks one of the source's, and gives it a label and a split. A photo's file is found by
its name. Other rows are found by their position, since spreadsheets rewrite ids such as 007.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data.dataset import PARTS, Dataset
from shoal.data.labels import as_written, numbered, text_array
from shoal.data.origin import Origin, are_files, parsed_reading
from shoal.data.readers.folders import is_photo
from shoal.data.readers.names import column_named, find_column, part_called
from shoal.data.readers.options import Options
from shoal.data.readers.photos import in_format
from shoal.data.readers.table import WORKBOOKS, Table, check_header, open_table, text_columns
from shoal.data.rows import Rows, joined
from shoal.data.survey import row_names
from shoal.inputs.photos import Photos
from shoal.text import cell_text, listing, quoted

FINDINGS = ("predicted", "doubt", "copy_of", "outlier", "finding")
COLUMNS = ("input", "label", "split", *FINDINGS, "position", "source", "reading")

Reader = Callable[[str, Options], Dataset]


def is_corrections(table: Table) -> bool:
    header = {name.casefold() for name in table.header}
    return "input" in header and any(
        set(pair) <= header for pair in (("predicted", "doubt"), ("source", "reading"))
    )


def corrections_among(files: Iterable[str | Path]) -> list[Path]:
    """A workbook is slow to open, so it counts only if its name still begins with "rows"."""
    found = []
    for file in files:
        name = str(file).lower()
        workbook = name.endswith(WORKBOOKS) and Path(name).name.startswith("rows")
        if workbook or name.endswith((".csv", ".tsv")):
            try:
                found += [Path(file)] if is_corrections(open_table(Path(file))) else []
            except ValueError, OSError:  # any reader that needs it will say what is wrong
                continue
    return found


def read_corrected(
    table: Table, options: Options, read: Reader, names: Iterable[str], folder: Path | None = None
) -> Dataset:
    """`read` reads the source: a `folder`, or else the path or one of the `names` that it gives."""
    cells = _Cells(table)
    recorded, digests = parsed_reading(cells.only("reading"))
    label = cells.label_column(options.label, recorded.label)
    source = str(folder.resolve()) if folder else _found_source(cells, names)
    ignore = [name for name in options.ignore if find_column(table.header, name) is None]
    again = replace(
        options,
        label=recorded.label,
        group=options.group or recorded.group,
        ignore=tuple(dict.fromkeys([*recorded.ignore, *ignore])),
        skip_bad=options.skip_bad or recorded.skip_bad,
        spec=None,
        trained_label=None,
        text_labels=False,
        corrections=False,
    )
    data = read(source, again)
    origin, rows = Origin.of(source, again, data.rows), joined(list(data.rows.values()))
    if (again.group, again.ignore, again.columns) != (recorded.group, recorded.ignore, ()):
        digests.pop("values", None)  # other columns are read
    if not (are_files(rows) or (digests and digests.items() <= origin.digests.items())):
        raise ValueError(
            f"{source} has changed since {table.path} was written, or the column reading has, so "
            "their rows may not match; restore it, or audit it again"
        )
    if options.spec and isinstance(rows.source, Photos):
        rows = in_format(rows, options.spec.photo_format)

    rows = rows.named(row_names(data))
    lines, which, notes = _picked(cells, label, rows, origin, options.skip_bad)
    if not are_files(rows):
        _check_names(cells, lines, which, rows)
    old = rows.classes[rows.labels[which]].tolist()
    labels = _labels([cells.column(label)[line] for line in lines], old, rows.classes.tolist())
    splits = np.repeat(list(data.rows), [len(part) for part in data.rows.values()])[which]
    splits = cells.splits(lines) if cells.has("split") else splits
    if "train" not in splits:
        raise ValueError(f"no row of {table.path} is left to train on; give some the split train")
    corrected = _with_parts(data, rows, which, labels, splits)
    if added := sorted(set(map(str, labels)) - set(map(str, rows.classes.tolist()))):
        notes.append(f"{table.path.name} has new classes; check their spelling: {listing(added)}.")
    changed = sum(str(a) != str(b) for a, b in zip(labels, old, strict=True))
    said = (
        f"Labels and splits: {table.path.name}, for the inputs in {source}. "
        f"Labels that it changes: {changed:,}. Rows that it leaves out: {len(rows) - len(which):,}."
    )
    in_turn = np.concatenate([which[splits == part] for part in PARTS])
    return replace(
        corrected,
        notes=(*data.notes, *notes),
        understood=(*table.remarks, said),
        label=data.label or options.label,
        origin=replace(origin, positions=origin.positions[in_turn]),
    )


class _Cells:
    """The table's text. What the audit found is not even read."""

    def __init__(self, table: Table) -> None:
        check_header(table)
        wanted = [i for i, name in enumerate(table.header) if name.casefold() not in FINDINGS]
        self.table, (self.places, self._columns) = table, text_columns(table, wanted)
        if not self.places:
            raise ValueError(f"{table.path} has no rows")

    def has(self, name: str) -> bool:
        return find_column(self.table.header, name) is not None

    def column(self, name: str) -> list[str]:
        if (found := find_column(self.table.header, name)) is None:
            raise ValueError(f"{self.table.path} lacks the column {name}; put it back")
        return self._columns[found]

    def only(self, name: str) -> str:
        """The value of a column in which all rows agree, or nothing."""
        values = sorted(set(self.column(name)) - {""}) if self.has(name) else []
        if len(values) > 1:
            raise ValueError(
                f"{self.table.path} has more than one {name}: {listing(values)}; "
                "it can correct only one audit's data"
            )
        return "".join(values)

    def where(self, line: int) -> str:
        return f"{self.table.path}, {self.table.place_word} {self.places[line]}"

    def label_column(self, wanted: str | None, of_source: str | None) -> str:
        if wanted is None or (wanted == of_source and not self.has(wanted)):
            return "label"
        name = self.table.header[column_named(self.table.header, wanted, "--label")]
        if name.casefold() in set(COLUMNS) - {"label"}:
            raise ValueError(
                f"the column {name} of {self.table.path} is the audit's, and holds no labels; "
                "write those that you have checked in the column label"
            )
        return name

    def splits(self, lines: list[int]) -> np.ndarray:
        cells = self.column("split")
        meaning = {cell: part_called(cell) for cell in set(cells)}
        for line in lines:
            if meaning[cells[line]] is None:
                raise ValueError(
                    f"{self.where(line)} has the split {quoted(cells[line])}; "
                    "write train, val or test"
                )
        return np.array([meaning[cells[line]] for line in lines])


def _found_source(cells: _Cells, names: Iterable[str]) -> str:
    """The photos beside the table; or else the source that it names, which may have moved too."""
    home, written = cells.table.path.resolve().parent, cells.only("source")
    exists = os.path.exists  # Path's own raises on text that cannot be a path
    if any(is_photo(name) and exists(home / name) for name in cells.column("input")[:20]):
        return str(home)
    if not written:
        raise ValueError(f"{cells.table.path} needs the data's path in a column source; add it")
    if written in names:
        return written
    path = home / os.path.expanduser(written)  # noqa: PTH111
    pieces = written.replace("\\", "/").rstrip("/").split("/")
    endings = [Path(*pieces[start:]) for start in range(1, len(pieces))]
    near = home, *home.parents[:2]  # as far as the folder that holds runs/
    moved = (folder / ending for ending in endings for folder in near)
    if not (found := next(filter(exists, (path, *moved)), None)):
        raise FileNotFoundError(
            f"{cells.table.path} labels {listing([written])}, which is not there; "
            "write where it is now in the column source"
        )
    return str(found)


def _picked(
    cells: _Cells, label: str, rows: Rows, origin: Origin, skip_bad: bool
) -> tuple[list[int], np.ndarray, list[str]]:
    """In the source's order: the table's usable lines, and their rows. Then any notes."""
    if are_files(rows):
        keys, known = cells.column("input"), _by_cell(list(map(rows.name, range(len(rows)))))
    else:
        keys = [str(number) for number in as_written({"": cells.column("position")})[""]]
        known = {str(position): i for i, position in enumerate(origin.positions.tolist())}
    line_of: dict[int, int] = {}
    skipped = []
    for line, (key, text) in enumerate(zip(keys, cells.column(label), strict=True)):
        row = known.get(key)
        if row is None or not text:
            fault = "has no label" if row is not None else f"names {quoted(key)}, which is missing"
            if not skip_bad:
                raise ValueError(
                    f"{cells.where(line)} {fault}; mend it, delete the row, or add --skip-bad"
                )
            skipped.append(cells.places[line])
        elif (earlier := line_of.setdefault(row, line)) != line:
            raise ValueError(
                f"{cells.where(line)} repeats {cells.table.place_word} {cells.places[earlier]}; "
                "delete one"
            )
    which = np.array(list(line_of), np.intp)
    which = which[np.argsort(origin.positions[which])]
    note = (
        f"Skipped {len(skipped):,} rows of {cells.table.path.name} that lack an input or a label: "
        f"{cells.table.place_word} {listing(skipped)}."
    )
    return [line_of[row] for row in which.tolist()], which, [note] if skipped else []


def _check_names(cells: _Cells, lines: list[int], which: np.ndarray, rows: Rows) -> None:
    """A line that has one row's position and another's name was torn apart by a sort."""
    written, names = cells.column("input"), list(map(rows.name, range(len(rows))))
    known = _by_cell(names)
    for line, row in zip(lines, which.tolist(), strict=True):
        other = known.get(written[line], row)
        if other != row and _loosely(names[other]) != _loosely(names[row]):
            raise ValueError(
                f"{cells.where(line)} has the input {quoted(written[line])}, but the position of "
                f"{quoted(names[row])}; undo the sort, and sort all the columns together"
            )


def _by_cell(values: list[Any]) -> dict[str, int]:
    """Each value's position, by its cell. A spreadsheet may have dropped the cell's apostrophe."""
    written = {cell_text(value).strip(): i for i, value in enumerate(values)}
    return {_without_apostrophe(cell).strip(): i for cell, i in written.items()} | written


def _without_apostrophe(cell: str) -> str:
    """Undoes `cell_text`."""
    return cell[1:] if cell_text(cell[1:]) == cell else cell


def _labels(cells: list[str], old: list[Any], classes: list[Any]) -> list[Any]:
    """The classes that the cells mean, though a spreadsheet wrote 007 as 7, or true as TRUE."""
    exact = {cell: classes[i] for cell, i in _by_cell(classes).items()}
    loose: dict[Any, list[Any]] = {}
    for name in classes:
        loose.setdefault(_loosely(str(name)), []).append(name)

    def meant(cell: str) -> Any:
        alike = loose.get(_loosely(cell), [])
        return exact.get(cell, alike[0] if len(alike) == 1 else _without_apostrophe(cell))

    meaning = {cell: meant(cell) for cell in set(cells)}
    own = {name: cell_text(name).strip() for name in classes}
    labels = [o if own[o] == cell else meaning[cell] for cell, o in zip(cells, old, strict=True)]
    if set(labels) <= set(classes):
        return labels
    texts = list(map(str, labels))
    return texts if isinstance(classes[0], str) else list(as_written({"": texts})[""])


def _loosely(text: str) -> float | str:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return text.casefold()


def _with_parts(
    data: Dataset, rows: Rows, which: np.ndarray, labels: list[Any], splits: np.ndarray
) -> Dataset:
    """`rows` are the parts of `data` in turn."""
    classes, y = numbered(data.name, {"all": labels})
    chosen = replace(rows.subset(which), labels=y["all"], classes=classes, groups=None)
    positions = {part: np.flatnonzero(splits == part) for part in set(splits.tolist())}
    corrected = data.split_into(chosen, positions)
    if (known := data.rows["train"].groups) is None:
        return corrected
    # A row that moved to train is a group of its own.
    trained = which[splits == "train"].tolist()
    groups = [str(known[i]) if i < len(known) else f"row {i}" for i in trained]
    return corrected.with_groups(text_array(groups))
