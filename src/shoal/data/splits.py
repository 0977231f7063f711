"""Every split that shoal makes: stratified, and with related rows on one side.

Within its class, a row's turn to be held out depends on its content and the seed. So adding rows,
renaming files or sorting a table leaves nearly all rows where they were.
"""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from shoal.data.copies import first_equal, first_linked, with_copies
from shoal.data.dataset import Dataset
from shoal.data.digests import byte_digests, mixed, text_digests, value_digests
from shoal.data.readers.names import natural
from shoal.data.rows import Rows
from shoal.inputs.photos import Photos

TEST_SHARE = 0.2
LEAST_TO_TEST = 3  # examples of a class; with fewer, holding one out halves what it learns from
VAL_SHARE, MOST_VAL_ROWS = 0.2, 2000

Split = tuple[np.ndarray, np.ndarray]  # the positions of the rows that train, and of the others


@dataclass(frozen=True)
class Splitter:
    seed: int

    def with_test_split(self, data: Dataset) -> Dataset:
        """The user's own splits are kept."""
        if "test" in data.rows:
            return data
        if "val" in data.rows:
            rows = {"train": data.rows["train"], "test": data.rows["val"]}
            said = "There is no test split, so val is scored, and tuning holds out a part of train."
            return replace(data, rows=rows).saying(said)
        return self.with_test_held_out(data)

    def with_test_held_out(self, data: Dataset) -> Dataset:
        try:
            train, test = self.hold_out(data.rows["train"], TEST_SHARE)
        except ValueError as error:
            raise ValueError(f"{data.name}: {error}") from error
        data = replace(data.with_rows(train=train.with_own_spec(), test=test), split_by_shoal=True)
        data = replace(data, origin=None)  # its positions are those of the parts as they were
        whole = "groups" if train.groups is not None else "copies"
        return data.saying(
            f"Splits: shoal held out a fifth of each class for testing, keeping {whole} together."
        )

    def hold_out(self, rows: Rows, share: float) -> tuple[Rows, Rows]:
        unit_of, turns = self.units(rows)
        kept, held = split(
            rows.labels, share, unit_of, turns, self.classes_of(rows.labels, unit_of)
        )
        return rows.subset(kept), rows.subset(held)

    def classes_of(self, y: np.ndarray, unit_of: np.ndarray) -> np.ndarray:
        """A unit counts under the rarest of its classes."""
        order = np.lexsort([y, np.bincount(y)[y], unit_of])
        return y[order[np.unique_all(unit_of[order]).indices]]

    def units(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """For each row the number of the unit that it moves with, and the units' turns."""
        _, unit_of = np.unique(related(with_copies(rows)), return_inverse=True)
        contents = _contents(rows) if rows.groups is None else text_digests(rows.groups.tolist())
        keys = np.full(unit_of.max() + 1, np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(keys, unit_of, contents)
        # Where equal rows are separate units, the first, the second and so on each get a turn.
        order = np.argsort(keys, kind="stable")
        occurrence = np.empty(len(keys), np.uint64)
        occurrence[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
        return unit_of, mixed(keys ^ mixed(mixed(occurrence) + np.uint64(self.seed)))


def examples_per_class(rows: Rows) -> int:
    """Those of the median row's class. Copies and groups move together, so each counts once."""
    _, labels = _classes_in_units(rows.labels, related(with_copies(rows)))
    return int(np.median(np.bincount(labels)[rows.labels]))


def too_few_to_test(data: Dataset) -> bool:
    return len(data.rows) == 1 and examples_per_class(data.rows["train"]) < LEAST_TO_TEST


def validation_share(rows: Rows) -> float:
    return min(VAL_SHARE, max(MOST_VAL_ROWS, 5 * len(rows.classes)) / len(rows))


def folds(rows: Rows, cv: Any, seed: int, copies_together: bool = True) -> list[Split]:
    """Split by a scikit-learn splitter, by pairs of indices, or into `cv` stratified folds."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

    splitter = cv
    if isinstance(cv, Integral):
        kind = StratifiedKFold if rows.groups is None else StratifiedGroupKFold
        splitter = kind(cv, shuffle=True, random_state=seed)
    X = rows.source if len(rows) == len(rows.source) else rows
    with warnings.catch_warnings():
        # A rare class is simply absent from some folds.
        warnings.filterwarnings("ignore", "The least populated class")
        pairs = list(check_cv(splitter).split(X, rows.labels, rows.groups))
    positions = np.arange(len(rows))
    splits = [(positions[train], positions[val]) for train, val in pairs]
    if isinstance(cv, Integral) and copies_together:
        splits = _with_copies_moved(splits, with_copies(rows), seed)
    if not splits or not all(len(train) and len(val) for train, val in splits):
        raise ValueError(f"cv={cv!r} leaves a fold without rows; use fewer folds")
    return splits


def related(rows: Rows) -> np.ndarray:
    """For each row, the first that it shares a group with or is a copy of, by any chain."""
    firsts = [first_equal(ids) for ids in (rows.groups, rows.copies) if ids is not None]
    if len(firsts) == 1:
        return firsts[0]
    pairs = [np.column_stack([np.arange(len(rows)), first]) for first in firsts]
    return first_linked(len(rows), np.vstack(pairs))


def split(
    y: np.ndarray, share: float, unit_of: np.ndarray, turns: np.ndarray, classes: np.ndarray
) -> Split:
    """The rows that stay, and about `share` of each class: the units with the lowest `turns`.

    Each unit counts under one of `classes`. Every class keeps something to train on.
    """
    sizes = np.bincount(unit_of)
    mixed_classes = np.mean(y != classes[unit_of]) > 0.25  # then there is nothing to stratify by
    strata = np.zeros(len(sizes), int) if mixed_classes else classes
    order = np.lexsort([turns, strata])
    held, owed = np.zeros(len(sizes), bool), 0.0
    for units in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        taken = np.cumsum(np.r_[0, sizes[units]])
        wanted = share * taken[-1]
        count = np.abs(taken[:-1] - (wanted + owed)).argmin()
        held[units[:count]] = True
        owed = np.clip(owed + wanted - taken[count], -1, 1)  # small classes take turns
    for label in np.setdiff1d(y, y[~held[unit_of]]):
        held[unit_of[np.argmax(y == label)]] = False
    if not held.any():  # those whose turn it was are too large; the smallest spare one will do
        units, labels = _classes_in_units(y, unit_of)
        needed = units[np.bincount(labels)[labels] == 1]
        by_size = np.lexsort([turns, sizes])
        held[by_size[~np.isin(by_size, needed)][:1]] = True
    if not held.any():
        raise ValueError(
            f"{len(y)} rows in {len(sizes)} separate groups are too few to hold some out; "
            "give at least five different examples of some class"
        )
    return np.flatnonzero(~held[unit_of]), np.flatnonzero(held[unit_of])


def _classes_in_units(y: np.ndarray, unit_of: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of a unit and a class that occurs, once: the units, and the classes."""
    classes = y.max() + 1
    return np.divmod(np.unique(unit_of.astype(np.int64) * classes + y), classes)


def _contents(rows: Rows) -> np.ndarray:
    """A digest of each row that depends on neither the order of named columns nor any decoding."""
    source = rows.source
    if not isinstance(source, Photos):
        names = rows.spec.columns
        order = sorted(range(len(names)), key=lambda column: natural(names[column]))
        if order == sorted(order):
            return rows.hashes()
        return np.concatenate([value_digests(x.take(order, axis=1)) for x in rows.blocks()])
    files: list[Any] = [source.files[i] for i in rows.index.tolist()]
    return byte_digests(f if isinstance(f, bytes) else Path(f).read_bytes() for f in files)


def _with_copies_moved(splits: list[Split], rows: Rows, seed: int) -> list[Split]:
    """Related rows all move to one fold. If that empties another, all are dealt out anew."""
    fold_of, first = np.empty(len(rows), int), related(rows)
    for fold, (_, val) in enumerate(splits):
        fold_of[val] = fold
    fold_of = fold_of[first]
    if len(np.unique(fold_of)) < len(splits):
        unit_of, turns = Splitter(seed).units(rows)
        order = np.lexsort([turns, rows.labels[np.unique(first)]])
        fold_of = (np.argsort(order) % len(splits))[unit_of]
    return [
        (np.flatnonzero(fold_of != f), np.flatnonzero(fold_of == f)) for f in range(len(splits))
    ]
