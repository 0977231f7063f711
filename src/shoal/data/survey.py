"""Looking over a data set before training: bad values, odd labels and copies."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shoal.compute.blocks import blocks
from shoal.data.copies import copy_groups, find_copies, first_linked
from shoal.data.dataset import Dataset
from shoal.data.readers.names import is_id, may_be_id
from shoal.data.rows import Rows
from shoal.inputs.arrays import first_bad_row
from shoal.inputs.photos import Photos
from shoal.progress import Progress, Tally, Tasks, no_tasks, part_of, silent
from shoal.text import listing, shortened

MANY_VALUES = 2**28  # take a noticeable time to read

FEW_ROWS = 20  # below this, a table may well have one row for each class


def check_values(data: Dataset, progress: Progress = silent) -> None:
    """Name a bad row by its place in the source, before any split."""
    arrays = {part: rows for part, rows in data.rows.items() if not isinstance(rows.source, Photos)}
    tally = Tally(progress, sum(map(len, arrays.values())))
    for part, rows in arrays.items():
        for some in blocks(len(rows), MANY_VALUES // rows.shape[1]):
            if (row := first_bad_row(rows.subset(some))) is not None:
                name = f"{data.name}: {_name(data, part, some.start + row)}"
                raise ValueError(f"{name} contains NaN or infinity; mend or drop it")
            tally.add(some.stop - some.start)


def surveyed(data: Dataset, tasks: Tasks = no_tasks) -> Dataset:
    """With notes on copies, and with groups that keep copies together too."""
    large = sum(rows.size for rows in data.rows.values()) > MANY_VALUES
    progress = tasks("checking the rows") if large else silent
    check_values(data, part_of(progress, 0, 0.5))
    for part, rows in data.rows.items():
        if extra := data.classes[np.setdiff1d(rows.labels, data.y_train)].tolist():
            note = f"{part} has classes that train lacks, which will be missed: {listing(extra)}."
            data = replace(data, notes=(*data.notes, note))
    check_labels(data)
    hashed, equal, near = find_copies(list(data.rows.values()), part_of(progress, 0.5, 1))
    copies, left_apart = copy_groups(data.y_train, equal, near)
    hashed[0] = replace(hashed[0], copies=copies)
    data = data.with_rows(**dict(zip(data.rows, hashed, strict=True)))
    notes = list(notes_on_copies(data, np.vstack([equal, near])))
    if grouped := int(np.sum(copies != np.arange(len(copies)))):
        data = data.saying(f"Rows that repeat another, exactly or nearly: {grouped:,}.")
    if left_apart:
        notes.append(
            f"{left_apart:,} rows look like copies, but make up most of their classes, so they "
            "may be on both sides of a split, and scores may be too high."
        )
    return replace(data, notes=(*data.notes, *notes))


def check_labels(data: Dataset) -> None:
    """Labels that hardly repeat may be one example of each class, or else the wrong column."""
    classes = len(data.classes)
    labelled = sum(map(len, data.rows.values()))  # one example of each class may recur in test
    if classes <= labelled * 0.75 or _labelled_by_folders(data.rows["train"]):
        return
    if labelled >= FEW_ROWS or _has_id_name(data) or _are_measurements(data.classes):
        raise ValueError(
            f"{data.name} has {classes:,} different labels in {labelled:,} rows, so they look like "
            "measurements or ids; shoal learns classes, and --label chooses their column"
        )


def _has_id_name(data: Dataset) -> bool:
    return data.label is not None and (is_id(data.label) or may_be_id(data.label))


def _are_measurements(classes: np.ndarray) -> bool:
    """Numbers, unless they count up one by one, as numbered classes do."""
    try:
        numbers = sorted(float(str(label).replace(",", ".")) for label in classes.tolist())
    except ValueError:
        return False
    return len(numbers) > 2 and bool(np.any(np.diff(numbers) != 1))


def _labelled_by_folders(rows: Rows) -> bool:
    labels = rows.classes[rows.labels].tolist()
    return isinstance(rows.source, Photos) and all(
        str(label) in rows.name(i).split("/")[:-1] for i, label in enumerate(labels)
    )


def notes_on_copies(data: Dataset, pairs: np.ndarray) -> Iterator[str]:
    """The `pairs` number the rows through all the parts in turn."""
    parts, labels = list(data.rows), [rows.labels for rows in data.rows.values()]
    part = np.repeat(np.arange(len(parts)), [len(y) for y in labels])
    starts, first = np.searchsorted(part, part), first_linked(len(part), pairs)

    def name(i: int) -> str:
        return _name(data, parts[part[i]], i - starts[i])

    for kind, values in (("in two splits", part), ("under two labels", np.concatenate(labels))):
        rows = np.flatnonzero(values != values[first])
        if named := [f"{name(first[i])} = {name(i)}" for i in rows.tolist()]:
            yield f"Duplicates {kind} ({len(named):,}): {listing(named)}."


def class_counts(data: Dataset) -> list[str]:
    """A line for each split."""
    lines = []
    for part, rows in data.rows.items():
        counts = np.bincount(rows.labels, minlength=len(data.classes))
        names = (shortened(str(name), 60) for name in data.classes)
        each = [f"{name} ({count:,})" for name, count in zip(names, counts, strict=True)]
        spread = f"; from {np.min(counts):,} to {np.max(counts):,}" if len(each) > 20 else ""
        lines.append(f"Rows per class in {part}: {listing(each, 20)}{spread}.")
    return lines


def row_names(data: Dataset) -> list[str]:
    """Of all the parts in turn."""
    return [_name(data, part, row) for part, rows in data.rows.items() for row in range(len(rows))]


def _name(data: Dataset, part: str, row: int) -> str:
    rows = data.rows[part]
    return (
        rows.name(row)
        if rows.ids or len(rows) < len(rows.source) or len(data.rows) == 1
        else f"{part} {rows.name(row)}"
    )
