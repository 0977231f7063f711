"""Looking over a data set before training: bad values, copies, and a test split if it has none."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shoal.compute.blocks import row_blocks
from shoal.data.dataset import Dataset
from shoal.data.splits import copy_ids, split
from shoal.text import listing, row_name

TEST_SHARE = 0.2
DISTINCT_FROM = 48  # features; narrower rows can be equal by chance, and are no sign of a copy


def check_finite(X: np.ndarray, name_of: Callable[[int], str]) -> None:
    for block in row_blocks(len(X), X[0].size) if X.dtype.kind == "f" else ():
        if not (finite := np.isfinite(X[block])).all():
            row = block.start + int(finite.argmin()) // X[0].size
            raise ValueError(f"{name_of(row)} contains NaN or infinity; mend or drop it")


def check_values(data: Dataset) -> None:
    """Name a bad row by its place in the source, before any split renumbers it."""
    for part, (X, _) in data.parts.items():
        check_finite(X, partial(_full_name, data, part))


def surveyed(data: Dataset) -> Dataset:
    """With notes on copies, and with `groups` that keep copies together too."""
    check_values(data)
    for part, (_, y) in data.parts.items():
        if extra := data.classes[np.setdiff1d(y, data.y_train)].tolist():
            note = f"{part} has classes that train lacks, which will be missed: {listing(extra)}."
            data = replace(data, notes=(*data.notes, note))
    n, classes = len(data.y_train), len(data.classes)
    if n >= 20 and classes > n * 0.75:
        raise ValueError(
            f"{data.name} has {classes:,} different labels in {n:,} rows, so they look like "
            "measurements or ids; shoal learns classes, and --label chooses their column"
        )
    if data.X_train[0].size < DISTINCT_FROM:
        return data
    first, groups = copy_ids(row for X, _ in data.parts.values() for row in X), data.groups
    if np.any(first[:n] != np.arange(n)):
        groups = first[:n] if groups is None else _merged(first[:n], groups)
    return replace(data, groups=groups, notes=(*data.notes, *_notes_on_copies(data, first)))


def _notes_on_copies(data: Dataset, first: np.ndarray) -> Iterator[str]:
    """`first` has, for each row of all the parts in turn, the first that is identical to it."""
    parts, labels = list(data.parts), [y for _, y in data.parts.values()]
    part = np.repeat(np.arange(len(parts)), [len(y) for y in labels])
    starts = np.searchsorted(part, part)

    def name(i: int) -> str:
        return _name(data, parts[part[i]], i - starts[i])

    for kind, values in (("in two splits", part), ("under two labels", np.concatenate(labels))):
        rows = np.flatnonzero(values != values[first])
        if pairs := [f"{name(first[i])} = {name(i)}" for i in rows.tolist()]:
            yield f"Duplicates {kind} ({len(pairs):,}): {listing(pairs)}."


def with_test_split(data: Dataset, seed: int) -> Dataset:
    if data.X_test is not None:
        return data
    X, y, names = data.X_train, data.y_train, data.sources.get("train")
    train, test = split(y, TEST_SHARE, seed, data.groups)
    pieces = {"train": train.tolist(), "test": test.tolist()}
    sources = {part: [row_name(names, i) for i in rows] for part, rows in pieces.items()}
    return replace(
        data,
        X_train=X[train],
        y_train=y[train],
        X_test=X[test],
        y_test=y[test],
        groups=None if data.groups is None else data.groups[train],
        sources={**data.sources, **sources},
        test_rows=test,
    )


def class_counts(data: Dataset) -> str:
    labels = np.concatenate([y for _, y in data.parts.values()])
    counts = np.bincount(labels, minlength=len(data.classes))
    each = [f"{name} ({count:,})" for name, count in zip(data.classes, counts, strict=True)]
    spread = f"; from {np.min(counts):,} to {np.max(counts):,}" * (len(each) > 20)
    return f"Rows per class: {listing(each, 20)}{spread}."


def _name(data: Dataset, part: str, row: int) -> str:
    if part in data.sources:
        return data.sources[part][row]
    return f"{part} row {row}" if len(data.parts) > 1 else f"row {row}"


def _full_name(data: Dataset, part: str, row: int) -> str:
    return f"{data.name}: {_name(data, part, row)}"


def _merged(first: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Rows belong together if they are copies or share a group, or by a chain of those."""
    _, leaders, member_of = np.unique(groups, return_index=True, return_inverse=True)
    rows = np.tile(np.arange(len(first)), 2)
    partners = np.r_[first, leaders[member_of]]
    links = coo_array((np.ones(len(rows)), (rows, partners)), (len(first),) * 2)
    return connected_components(links, directed=False)[1]
