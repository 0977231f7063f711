"""Tables with a column for each feature: CSV, and Parquet, which may also hold encoded images."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data import sheets
from shoal.data.dataset import Dataset, from_labels
from shoal.data.images import Photo
from shoal.data.names import IDS, LABELS, as_written, column_named, label_column, part_named
from shoal.data.options import Options
from shoal.data.photos import Listing, read_photos
from shoal.text import listing

SUFFIXES = (*sheets.SUFFIXES, ".parquet")
CHUNK_VALUES = 2**21
TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")


@dataclass(frozen=True)
class Roles:
    """Positions in a table's header."""

    header: Sequence[str]
    features: list[int]
    label: int | None
    group: int | None
    name: int | None  # a column of ids


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table."""

    roles: Roles
    inputs: np.ndarray | list[Photo]
    names: list[str]
    labels: list[Any]  # empty without a label column
    groups: list[str]


def read_chunks(path: Path, options: Options) -> Iterator[Chunk]:
    return _parquet(path, options) if path.suffix.lower() == ".parquet" else _csv(path, options)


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
            cause = f"no label column among {listing(read[0].roles.header)}" if read else "no rows"
            hint = "; name it with --label, or add a header row if there is none" * bool(read)
            raise ValueError(f"{files[part][0]} has {cause}{hint}")
        else:
            notes.append(f"Skipped {files[part][0].name}, which has no labels.")
    return _assemble(name, chunks, options, notes)


def _assemble(
    name: str, chunks: dict[str, list[Chunk]], options: Options, notes: list[str]
) -> Dataset:
    def joined(part: str, field: str) -> list[Any]:
        return [item for chunk in chunks[part] for item in getattr(chunk, field)]

    labels = {part: as_written(joined(part, "labels")) for part in chunks}
    if len({y.dtype.kind for y in labels.values()}) > 1:
        labels = {part: np.array(joined(part, "labels"), str) for part in chunks}
    for part, y in labels.items():
        if not np.isin(y, labels["train"]).any():
            found = listing(np.unique(y).tolist())
            raise ValueError(
                f"{name}: {part} has classes that train lacks: {found}; write them alike"
            )
    first = chunks["train"][0]
    if isinstance(first.inputs, list):
        parts = {
            p: Listing(
                joined(p, "inputs"), joined(p, "names"), labels[p].tolist(), joined(p, "groups")
            )
            for p in chunks
        }
        return read_photos(name, parts, options, notes)
    X = {part: np.concatenate([chunk.inputs for chunk in chunks[part]]) for part in chunks}
    roles = first.roles
    columns = np.array(options.columns if len(options.columns) == X["train"].shape[1] else (), str)
    ignored = [
        c or "an unnamed one"
        for i, c in enumerate(roles.header)
        if i not in {*roles.features, roles.label, roles.group}
    ]
    if len(columns) > 1 and len(X["train"]) > 20 and not options.shape:
        counts = np.all(np.diff(X["train"][:20], axis=0) == 1, axis=0)  # row numbers, by any name
        counts[counts] = np.all(np.diff(X["train"][:, counts], axis=0) == 1, axis=0)
        if counts.any():
            ignored, columns = ignored + columns[counts].tolist(), columns[~counts]
            X = {part: np.ascontiguousarray(rows[:, ~counts]) for part, rows in X.items()}
    if ignored:
        notes.append(f"Columns that are not features: {listing(ignored)}.")
    return replace(
        from_labels(name, {part: (X[part], labels[part]) for part in chunks}),
        groups=np.array(joined("train", "groups")) if options.group else None,
        columns=tuple(columns.tolist()),
        sources={part: joined(part, "names") for part in chunks},
        notes=tuple(notes),
    )


def _roles(path: Path, header: Sequence[str], options: Options) -> Roles:
    spare = [name if name not in options.columns else "" for name in header]
    label = label_column(spare, options.label_among(header))
    group = None if options.group is None else column_named(header, options.group, "--group")
    others = [i for i in range(len(header)) if i not in (label, group)]
    ids = [i for i in others if IDS.fullmatch(header[i].casefold())]
    if options.columns:
        position = {name.casefold(): i for i, name in enumerate(header)} | {
            n: i for i, n in enumerate(header)
        }
        features = [
            position.get(name, position.get(name.casefold(), -1)) for name in options.columns
        ]
        if missing := [name for name, i in zip(options.columns, features, strict=True) if i < 0]:
            raise ValueError(f"{path} lacks columns that training had: {listing(missing)}")
    else:
        # Another column of labels would give the answer away.
        features = [i for i in others if i not in ids and header[i].casefold() not in LABELS[:-1]]
    if not features:
        raise ValueError(f"{path} has no column of features, only {listing(header)}")
    return Roles(header, features, label, group, next((i for i in ids if header[i]), None))


def _csv(path: Path, options: Options) -> Iterator[Chunk]:
    with sheets.open_sheet(path) as sheet:
        numbered = sheet.header == [str(i) for i in range(len(sheet.header))]
        if all(map(sheets.NUMBER.fullmatch, sheet.header)) and not numbered:
            raise ValueError(f"{path} has no header row; add one that names the columns")
        roles = _roles(path, sheet.header, options)
        if roles.label is None and not (options.shape or options.columns):
            yield Chunk(roles, np.empty(0), [], [], [])  # its other columns need not be numbers
            return
        numbers = sheets.Numbers(sheet, roles.features)
        while rows := list(islice(sheet.rows, CHUNK_VALUES // 8 // len(sheet.header) + 1)):
            X = np.array([numbers(line, cells) for line, cells in rows])
            numbers.check()
            names, labels, groups = (
                [] if i is None else [cells[i].strip() for _, cells in rows]
                for i in (roles.name, roles.label, roles.group)
            )
            for (line, _), label in zip(rows, labels, strict=False):
                total = label.casefold().rstrip(":") in TOTALS and labels.count(label) == 1
                if options.labelled and (not label or (total and line == rows[-1][0])):
                    cause = "is a row of totals; remove it" if label else "has no label"
                    raise ValueError(f"{path}, line {line} {cause}")
            names = names or [f"{path.name}:{line}" for line, _ in rows]
            yield Chunk(roles, X, names, labels, groups)


def _parquet(path: Path, options: Options) -> Iterator[Chunk]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            schema, done = file.schema_arrow, 0
            roles = _roles(path, schema.names, options)
            # Hugging Face keeps the names of its numbered classes in the schema.
            about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
            described = about.get("info", {}).get("features", {})
            for batch in file.iter_batches(min(CHUNK_VALUES // len(schema) + 1, 4096)):
                names, labels, groups = (
                    list[Any]() if i is None else batch[i].to_pylist()
                    for i in (roles.name, roles.label, roles.group)
                )
                rows, done = range(done, done + len(batch)), done + len(batch)
                if labels and pyarrow.types.is_nested(batch[roles.label].type):
                    raise ValueError(f"{path} has lists as labels; shoal takes one for each row")
                if labels and set(labels) == {-1} and described:  # how it marks an unlabelled split
                    labels = []
                if labels and (
                    classes := described.get(roles.header[roles.label or 0], {}).get("names")
                ):
                    labels = list(map(dict(enumerate(classes)).get, labels))
                labels = [label if label == label else None for label in labels]  # NaN is none
                if None in labels and options.labelled:
                    raise ValueError(f"{path}, row {rows[labels.index(None)]} has no label")
                names = [str(name) for name in names] or [f"{path.name}:{row}" for row in rows]
                yield Chunk(
                    roles,
                    _parquet_inputs(path, batch, roles),
                    names,
                    labels,
                    list(map(str, groups)),
                )
    except pyarrow.ArrowException as error:
        raise ValueError(f"{path} is cut short or is not a Parquet file") from error


def _parquet_inputs(path: Path, batch: Any, roles: Roles) -> np.ndarray | list[Photo]:
    from pyarrow import types

    for column in batch.select(roles.features).columns:
        if types.is_struct(column.type) and column.type.get_field_index("bytes") >= 0:
            return [content or b"" for content in column.field("bytes").to_pylist()]
    parts = []
    for i in roles.features:
        try:
            values = batch[i].to_numpy(zero_copy_only=False)
            parts.append(np.stack(values) if types.is_nested(batch[i].type) else values[:, None])
            if parts[-1].dtype.kind not in "biuf":
                raise ValueError(batch[i].type)
        except ValueError as error:
            raise ValueError(
                f"{path}: column {roles.header[i]} is not numbers of one length"
            ) from error
    return np.hstack(parts)
