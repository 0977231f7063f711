"""Looking over a data set before training: bad values, copies, and a test split if it has none."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shoal.data.dataset import Dataset
from shoal.data.splits import copy_ids, split
from shoal.text import listing
from shoal.threads import blocks

TEST_SHARE = 0.2
DISTINCT_FROM = 48  # features; narrower rows can be equal by chance, and are no sign of a copy


def check_values(data: Dataset) -> None:
    """Name a bad row by its place in the source, before any split renumbers it."""
    for part, (X, _) in data.parts.items():
        for block in blocks(len(X), 2**22 // X[0].size) if X.dtype.kind == "f" else ():
            if not (
                finite := np.isfinite(X[block]).reshape(block.stop - block.start, -1).all(1)
            ).all():
                row = _name(data, part, block.start + int(finite.argmin()))
                raise ValueError(f"{data.name}: {row} contains NaN or infinity; mend or drop it")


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
    places = [(part, i) for part, (_, y) in data.parts.items() for i in range(len(y))]
    y = np.concatenate([y for _, y in data.parts.values()])
    first = copy_ids(row for X, _ in data.parts.values() for row in X)
    copies = np.flatnonzero(first != np.arange(len(first)))
    kinds = {
        "in two splits": [i for i in copies if places[i][0] != places[first[i]][0]],
        "under two labels": [i for i in copies if y[i] != y[first[i]]],
    }
    notes = list(data.notes)
    for kind, rows in kinds.items():
        pairs = [f"{_name(data, *places[first[i]])} = {_name(data, *places[i])}" for i in rows]
        notes += [f"Duplicates {kind} ({len(pairs):,}): {listing(pairs)}."] * bool(pairs)
    groups = data.groups
    if np.any(copies < n):
        groups = first[:n] if groups is None else _merged(first[:n], groups)
    return replace(data, groups=groups, notes=tuple(notes))


def with_test_split(data: Dataset, seed: int) -> Dataset:
    if data.X_test is not None:
        return data
    X, y, names = data.X_train, data.y_train, data.sources.get("train")
    train, test = split(y, TEST_SHARE, seed, data.groups)
    pieces = {"train": train, "test": test}
    sources = {
        part: [names[i] if names else f"row {i}" for i in rows] for part, rows in pieces.items()
    }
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
    counts = sum(np.bincount(y, minlength=len(data.classes)) for _, y in data.parts.values())
    each = [
        f"{name} ({count:,})" for name, count in zip(data.classes, np.asarray(counts), strict=True)
    ]
    spread = f"; from {np.min(counts):,} to {np.max(counts):,}" * (len(each) > 20)
    return f"Rows per class: {listing(each, 20)}{spread}."


def _name(data: Dataset, part: str, row: int) -> str:
    if part in data.sources:
        return data.sources[part][row]
    return f"{part} row {row}" if len(data.parts) > 1 else f"row {row}"


def _merged(first: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Rows belong together if they are copies or share a group, or by a chain of those."""
    _, leaders, member_of = np.unique(groups, return_index=True, return_inverse=True)
    rows = np.tile(np.arange(len(first)), 2)
    links = coo_array(
        (np.ones(len(rows)), (rows, np.r_[first, leaders[member_of]])), (len(first),) * 2
    )
    return connected_components(links, directed=False)[1]
