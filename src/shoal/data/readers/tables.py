"""Tables with a column for each feature, as chunks of rows and as a data set."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data.dataset import Dataset, from_labels
from shoal.data.readers import sheets
from shoal.data.readers.chunks import Chunk, Roles
from shoal.data.readers.names import as_written, part_named
from shoal.data.readers.options import Options
from shoal.data.readers.photos import Listing, read_photos
from shoal.text import listing

SUFFIXES = (*sheets.SUFFIXES, ".parquet")
TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")
COUNTING_ROWS = 20  # above which a column that counts up by one is taken for row numbers


def read_chunks(path: Path, options: Options) -> Iterator[Chunk]:
    if path.suffix.lower() != ".parquet":
        return _csv(path, options)
    from shoal.data.readers.parquet import read_parquet  # Arrow is slow to import

    return read_parquet(path, options)


def read_tables(name: str, paths: Sequence[Path], options: Options) -> Dataset:
    """One table, or several whose names say which split they hold."""
    files = defaultdict(list)
    for path in paths:
        files[part_named(path.stem) if len(paths) > 1 else "train"].append(path)
    if "train" not in files:
        found = listing([path.name for path in paths])
        raise ValueError(f"{name} holds {found}; give one table, or name them train and test")
    notes = [f"Skipped {path.name}, which names no split." for path in files.pop(None, [])]
    chunks: dict[str, list[Chunk]] = {}
    for part in sorted(map(str, files), key=lambda part: part != "train"):
        read = [chunk for path in files[part] for chunk in read_chunks(path, options)]
        if read and read[0].labels:
            chunks[part], roles = read, read[0].roles
            options = replace(options, columns=tuple(roles.header[i] for i in roles.features))
        elif part == "train":
            if not read:
                raise ValueError(f"{files[part][0]} has no rows")
            raise ValueError(
                f"{files[part][0]} has no label column among {listing(read[0].roles.header)}; "
                "name it with --label, or add a header row if there is none"
            )
        else:
            notes.append(f"Skipped {files[part][0].name}, which has no labels.")
    return _assemble(name, chunks, options, notes)


def _assemble(
    name: str, chunks: dict[str, list[Chunk]], options: Options, notes: list[str]
) -> Dataset:
    def joined(part: str, field: str) -> list[Any]:
        return list(chain.from_iterable(getattr(chunk, field) for chunk in chunks[part]))

    labels = {part: as_written(joined(part, "labels")) for part in chunks}
    if len({y.dtype.kind for y in labels.values()}) > 1:
        labels = {part: np.array(joined(part, "labels"), str) for part in chunks}
    for part, y in labels.items():
        if part != "train" and not np.isin(y, labels["train"]).any():
            found = listing(np.unique(y).tolist())
            raise ValueError(
                f"{name}: {part} has classes that train lacks: {found}; write them alike"
            )
    first = chunks["train"][0]
    if isinstance(first.inputs, list):
        parts = {
            p: Listing(joined(p, "inputs"), joined(p, "names"), y.tolist(), joined(p, "groups"))
            for p, y in labels.items()
        }
        return read_photos(name, parts, options, notes)
    X = {part: np.concatenate([chunk.inputs for chunk in chunks[part]]) for part in chunks}
    columns = np.array(options.columns if len(options.columns) == X["train"].shape[1] else (), str)
    ignored = first.roles.unused
    if len(columns) > 1 and not options.spec and (counts := _row_numbers(X["train"])).any():
        ignored, columns = ignored + columns[counts].tolist(), columns[~counts]
        X = {part: np.ascontiguousarray(rows[:, ~counts]) for part, rows in X.items()}
    if ignored:
        notes.append(f"Columns that are not features: {listing(ignored)}.")
    data = from_labels(name, {part: (X[part], labels[part]) for part in chunks})
    spec = replace(data.spec, columns=tuple(columns.tolist()))
    rows = {part: replace(rows, ids=joined(part, "names")) for part, rows in data.rows.items()}
    groups = np.array(joined("train", "groups")) if options.group else None
    rows["train"] = replace(rows["train"], spec=spec, groups=groups)
    return Dataset(name, rows, tuple(notes))


def _row_numbers(X: np.ndarray) -> np.ndarray:
    """Whether each column only counts the rows, whatever its name."""
    counts = np.all(np.diff(X[:COUNTING_ROWS], axis=0) == 1, axis=0) & (len(X) > COUNTING_ROWS)
    counts[counts] = np.all(np.diff(X[:, counts], axis=0) == 1, axis=0)
    return counts


def _csv(path: Path, options: Options) -> Iterator[Chunk]:
    from shoal.data.readers.decimals import Numbers

    with sheets.open_sheet(path) as sheet:
        numbered = sheet.header == [str(i) for i in range(len(sheet.header))]
        if all(map(sheets.NUMBER.fullmatch, sheet.header)) and not numbered:
            raise ValueError(f"{path} has no header row; add one that names the columns")
        roles = Roles.of(path, sheet.header, options)
        if roles.label is None and not (options.spec or options.columns):
            yield Chunk(roles, np.empty(0), [], [], [])  # its other columns need not be numbers
            return
        numbers, seen, last = Numbers(sheet, roles.features), Counter[str](), None
        file = path.name
        for block in sheet.blocks:
            X, labels, lines = numbers(block), block.text(roles.label), block.lines.tolist()
            if options.labelled and labels:
                if "" in labels:
                    raise ValueError(f"{path}, line {lines[labels.index('')]} has no label")
                seen.update(labels)
                last = lines[-1], labels[-1]
            names = block.text(roles.name) or [f"{file}:{line}" for line in lines]
            yield Chunk(roles, X, names, labels, block.text(roles.group))
        if last and last[1].casefold().rstrip(":") in TOTALS and seen[last[1]] == 1:
            raise ValueError(f"{path}, line {last[0]} is a row of totals; remove it")
