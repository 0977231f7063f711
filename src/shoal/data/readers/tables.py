"""Tables with a column for each feature, as a data set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from shoal.compute.threads import map_threads
from shoal.data.dataset import Dataset
from shoal.data.labels import as_written, numbered, text_array
from shoal.data.readers.names import find_column, splits_in
from shoal.data.readers.options import Options
from shoal.data.readers.photos import Entry, read_photos
from shoal.data.readers.roles import Roles, id_columns, left_out_text, roles_in
from shoal.data.readers.table import UNLABELLED, Block, Table, open_table
from shoal.data.rows import Rows
from shoal.inputs.spec import InputSpec
from shoal.text import listing

TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")


@dataclass
class _Records:
    """The rows of all the files, in their order."""

    inputs: list[Any] = field(default_factory=list)  # in blocks
    names: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    groups: list[str] = field(default_factory=list)
    parts: dict[str, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    notes: list[str] = field(default_factory=list)


def named_blocks(table: Table, roles: Roles, skip_bad: bool) -> Iterator[tuple[list[str], Block]]:
    """With each row's id, or else its file and place."""
    file = _shown(table.path)
    for block in table.blocks(roles.features, roles.text, allow_empty=skip_bad):
        if roles.name is None:
            yield [f"{file}:{place}" for place in block.places.tolist()], block
        else:
            yield block.text[roles.name], block


def read_tables(
    name: str, files: Sequence[tuple[Path, str]], options: Options, first: Table | None = None
) -> Dataset:
    """From each file and the split that it holds, those of train first, which may be open."""
    first = first or open_table(files[0][0])
    options.check_ignored(first.header)
    roles = roles_in(first, options)
    if roles.label is None:
        raise ValueError(
            f"{first.path} has no label column among {listing(first.header)}; "
            "name it with --label, or add a header row if there is none"
        )
    label, columns = first.header[roles.label], [first.header[i] for i in roles.features]
    records = _Records()
    _add(records, first, roles, files[0][1], options)
    for path, part in files[1:]:
        table = open_table(path)
        if find_column(table.header, label) is None and part != "train":
            records.notes.append(f"Skipped {path.name}, which has no labels.")
            continue
        group = options.group if part == "train" else None
        alike = replace(options, label=label, group=group, columns=tuple(columns))
        _add(records, table, roles_in(table, alike), part, options)
    rows_of = {p: rows for p, found in records.parts.items() if len(rows := np.concatenate(found))}
    if not rows_of:
        which = " with all their values and a label" if records.names else ""
        raise ValueError(f"{first.path} has no rows{which}")
    if "train" not in rows_of:  # a table that holds only its test split, say
        rows_of["train"] = rows_of.pop(min(rows_of))

    left_out = dict(roles.left_out)
    if isinstance(records.inputs[0], list):
        data = _photos(name, records, rows_of, options)
    else:
        X = _joined(first, records.inputs)
        if X.shape[1] != len(columns):  # vectors, whose values have no names
            columns = []
        elif not options.spec and (ids := id_columns(X, rows_of["train"], columns)).any():
            left_out |= {roles.features[i]: "ids" for i in np.flatnonzero(ids)}
            X, columns = np.ascontiguousarray(X[:, ~ids]), np.array(columns, object)[~ids].tolist()
        data = _numbers(name, X, tuple(columns), records, rows_of, options)
    said = [*first.remarks, f"Labels: the column {label} of {first.path.name}."]
    if roles.split is not None:
        said.append(f"Splits: the column {first.header[roles.split]}.")
    elif len(files) > 1:
        said.append(f"Splits: the files {listing([_shown(path) for path, _ in files])}.")
    return replace(data, label=options.label).saying(*said, *left_out_text(first.header, left_out))


def _add(records: _Records, table: Table, roles: Roles, part: str, options: Options) -> None:
    """A split without any labels is passed over. In one that has some, each row needs one."""
    assert roles.label is not None
    start, complete, places = len(records.names), [], []
    splits: list[str] = []
    for names, block in named_blocks(table, roles, options.skip_bad):
        records.inputs.append(block.inputs)
        records.names += names
        records.labels += block.text[roles.label]
        records.groups += [""] * len(names) if roles.group is None else block.text[roles.group]
        splits += [] if roles.split is None else block.text[roles.split]
        places.append(block.places)
        complete.append(np.ones(len(names), bool))
        if options.skip_bad and isinstance(block.inputs, np.ndarray):
            complete[-1] = np.isfinite(block.inputs).all(axis=1)
    if not places:
        return
    where, labels = np.concatenate(places), np.array(records.labels[start:], object)
    if roles.group is not None and "" in records.groups[start:]:
        place = where[records.groups.index("", start) - start]
        raise ValueError(f"{table.path}, {table.place_word} {place} has no group; fill it in")
    if labels[-1].casefold().rstrip(":") in TOTALS and np.sum(labels == labels[-1]) == 1:
        raise ValueError(
            f"{table.path}, {table.place_word} {where[-1]} is a row of totals; remove it"
        )
    parts = np.full(len(labels), part, "U5")
    if roles.split is not None and part == "train":
        parts[:] = splits_in(table.path, table.header[roles.split], splits)
    empty, unknown, usable = labels == "", labels == UNLABELLED, np.concatenate(complete)
    for part in np.unique(parts).tolist():
        here = parts == part
        if part != "train" and np.all((empty | unknown)[here]):
            records.notes.append(f"Skipped {part} in {table.path.name}, which has no labels.")
            continue
        if np.any(empty & here) and not options.skip_bad:
            raise ValueError(
                f"{table.path}, {table.place_word} {where[np.argmax(empty & here)]} has no label; "
                "mend it, or drop such rows with --skip-bad"
            )
        kept = here & usable & ~empty & ~unknown
        records.parts[part].append(start + np.flatnonzero(kept))
        if skipped := where[here & ~kept].tolist():
            records.notes.append(
                f"Skipped {len(skipped):,} rows of {table.path.name} that lack a value or a label: "
                f"{table.place_word} {listing(skipped)}."
            )


def _joined(table: Table, blocks: list[np.ndarray]) -> np.ndarray:
    """Text becomes float64, and Parquet keeps its own type. Each block is freed as it is copied."""
    if len({block.shape[1:] for block in blocks}) > 1 or blocks[0].ndim != 2:
        raise ValueError(f"{table.path} has vectors that are not numbers of one length")
    typed = table.path.suffix.lower() == ".parquet"
    dtype = np.result_type(*{block.dtype for block in blocks}) if typed else np.float64
    starts = np.cumsum([0, *map(len, blocks)])
    X = np.empty((starts[-1], blocks[0].shape[1]), dtype)

    def move(i: int) -> None:
        X[starts[i] : starts[i + 1]], blocks[i] = blocks[i], np.empty(0)

    map_threads(move, range(len(blocks)))
    return X


def _labels(
    name: str, records: _Records, rows_of: dict[str, np.ndarray], options: Options
) -> dict[str, Sequence[Any]]:
    labels: Any = {p: [records.labels[i] for i in rows.tolist()] for p, rows in rows_of.items()}
    labels = labels if options.text_labels else as_written(labels)
    for part, found in labels.items():
        if not options.spec and set(found).isdisjoint(labels["train"]):
            raise ValueError(
                f"{name}: {part} has classes that train lacks: {listing(sorted(set(found)))}; "
                "write them alike"
            )
    return labels


def _numbers(
    name: str,
    X: np.ndarray,
    columns: tuple[str, ...],
    records: _Records,
    rows_of: dict[str, np.ndarray],
    options: Options,
) -> Dataset:
    classes, y = numbered(name, _labels(name, records, rows_of, options))
    spec = InputSpec(X.shape[1:], columns=columns)
    rows = {
        p: Rows(X, spec, index, y[p], classes, ids=records.names) for p, index in rows_of.items()
    }
    groups = text_array(records.groups)[rows_of["train"]] if options.group else None
    rows["train"] = replace(rows["train"], groups=groups).with_own_spec()
    return Dataset(name, rows, tuple(records.notes))


def _photos(
    name: str, records: _Records, rows_of: dict[str, np.ndarray], options: Options
) -> Dataset:
    photos, entries = [photo for block in records.inputs for photo in block], []
    for part, labels in _labels(name, records, rows_of, options).items():
        for i, label in zip(rows_of[part].tolist(), labels, strict=True):
            shown = photos[i] if isinstance(photos[i], str) else records.names[i]
            entries.append(Entry(photos[i], shown, label, part, records.groups[i]))
    return read_photos(name, entries, options, records.notes)


def _shown(path: Path) -> str:
    """A shard's name, such as 0000.parquet, says little without its folder's."""
    return f"{path.parent.name}/{path.name}" if path.stem.isdecimal() else path.name
