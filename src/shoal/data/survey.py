"""Looking over a data set before training: bad values, odd labels and copies."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shoal.data.dataset import Dataset
from shoal.inputs.arrays import first_bad_row
from shoal.text import listing

DISTINCT_FROM = 48  # features; narrower rows can be equal by chance, and are no sign of a copy


def check_values(data: Dataset) -> None:
    """Name a bad row by its place in the source, before any split."""
    for part, rows in data.rows.items():
        if isinstance(rows.source, np.ndarray) and (row := first_bad_row(rows.source)) is not None:
            name = f"{data.name}: {_name(data, part, row)}"
            raise ValueError(f"{name} contains NaN or infinity; mend or drop it")


def surveyed(data: Dataset) -> Dataset:
    """With notes on copies, and with groups that keep copies together too."""
    check_values(data)
    for part, rows in data.rows.items():
        if extra := data.classes[np.setdiff1d(rows.labels, data.y_train)].tolist():
            note = f"{part} has classes that train lacks, which will be missed: {listing(extra)}."
            data = replace(data, notes=(*data.notes, note))
    n, classes = len(data.y_train), len(data.classes)
    if n >= 20 and classes > n * 0.75:
        raise ValueError(
            f"{data.name} has {classes:,} different labels in {n:,} rows, so they look like "
            "measurements or ids; shoal learns classes, and --label chooses their column"
        )
    if data.spec.width < DISTINCT_FROM:
        return data
    data = data.with_rows(**{part: rows.hashed() for part, rows in data.rows.items()})
    unique = np.unique_all(np.concatenate([rows.hashes() for rows in data.rows.values()]))
    first = unique.indices[unique.inverse_indices]
    if np.any(first[:n] != np.arange(n)):
        groups = data.rows["train"].groups
        data = data.with_groups(first[:n] if groups is None else _merged(first[:n], groups))
    return replace(data, notes=(*data.notes, *_notes_on_copies(data, first)))


def _notes_on_copies(data: Dataset, first: np.ndarray) -> Iterator[str]:
    """`first` has, for each row of all the parts in turn, the first that is identical to it."""
    parts, labels = list(data.rows), [rows.labels for rows in data.rows.values()]
    part = np.repeat(np.arange(len(parts)), [len(y) for y in labels])
    starts = np.searchsorted(part, part)

    def name(i: int) -> str:
        return _name(data, parts[part[i]], i - starts[i])

    for kind, values in (("in two splits", part), ("under two labels", np.concatenate(labels))):
        rows = np.flatnonzero(values != values[first])
        if pairs := [f"{name(first[i])} = {name(i)}" for i in rows.tolist()]:
            yield f"Duplicates {kind} ({len(pairs):,}): {listing(pairs)}."


def class_counts(data: Dataset) -> str:
    labels = np.concatenate([rows.labels for rows in data.rows.values()])
    counts = np.bincount(labels, minlength=len(data.classes))
    each = [f"{name} ({count:,})" for name, count in zip(data.classes, counts, strict=True)]
    spread = f"; from {np.min(counts):,} to {np.max(counts):,}" if len(each) > 20 else ""
    return f"Rows per class: {listing(each, 20)}{spread}."


def _name(data: Dataset, part: str, row: int) -> str:
    rows = data.rows[part]
    return rows.name(row) if rows.ids or len(data.rows) == 1 else f"{part} {rows.name(row)}"


def _merged(first: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Rows belong together if they are copies or share a group, or by a chain of those."""
    _, leaders, member_of = np.unique(groups, return_index=True, return_inverse=True)
    rows = np.tile(np.arange(len(first)), 2)
    partners = np.r_[first, leaders[member_of]]
    links = coo_array((np.ones(len(rows)), (rows, partners)), (len(first),) * 2)
    return connected_components(links, directed=False)[1]
