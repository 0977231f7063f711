"""Every split that shoal makes: seeded, stratified, and with related rows on one side."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from shoal.data.dataset import Dataset
from shoal.data.rows import Rows

TEST_SHARE = 0.2
VAL_SHARE, MOST_VAL_ROWS = 0.2, 2000

Split = tuple[np.ndarray, np.ndarray]  # the positions of the rows that train, and of the others


def with_test_split(data: Dataset, seed: int) -> Dataset:
    """A test split that the data came with is kept."""
    if "test" in data.rows:
        return data
    train, test = _hold_out(data.rows["train"], TEST_SHARE, seed)
    return replace(data.with_rows(train=train.with_own_spec(), test=test), split_by_shoal=True)


def validation_split(rows: Rows, seed: int) -> tuple[Rows, Rows]:
    return _hold_out(rows, validation_share(rows), seed)


def validation_share(rows: Rows) -> float:
    return min(VAL_SHARE, max(MOST_VAL_ROWS, 5 * len(rows.classes)) / len(rows))


def folds(rows: Rows, cv: Any, seed: int) -> list[Split]:
    """Split by a scikit-learn splitter, by pairs of indices, or into `cv` stratified folds."""
    from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

    if isinstance(cv, Integral):
        kind = StratifiedKFold if rows.groups is None else StratifiedGroupKFold
        cv = kind(cv, shuffle=True, random_state=seed)
    X = rows.source if len(rows) == len(rows.source) else rows
    with warnings.catch_warnings():
        # A rare class is simply absent from some folds.
        warnings.filterwarnings("ignore", "The least populated class")
        pairs = list(check_cv(cv).split(X, rows.labels, rows.groups))
    positions = np.arange(len(rows))
    splits = [(positions[train], positions[val]) for train, val in pairs]
    if not splits or not all(len(train) and len(val) for train, val in splits):
        raise ValueError(f"cv={cv!r} leaves a fold without rows; use fewer folds")
    return splits


def _hold_out(rows: Rows, share: float, seed: int) -> tuple[Rows, Rows]:
    kept, held = split(rows.labels, share, seed, rows.groups)
    return rows.subset(kept), rows.subset(held)


def split(y: np.ndarray, share: float, seed: int, groups: np.ndarray | None = None) -> Split:
    """The rows that stay, and about `share` of each class that is held out.

    Rows with equal `groups` go together, counted under the class of the first. Every class keeps
    something to train on, so a class with one member stays.
    """
    groups = np.arange(len(y)) if groups is None else groups
    unique = np.unique_all(groups)
    first, member_of, sizes = unique.indices, unique.inverse_indices, unique.counts
    if np.mean(y != y[first][member_of]) > 0.25:  # such groups have no class to stratify by
        y = np.zeros_like(y)
    shuffled = np.random.default_rng(seed).permutation(len(first))
    order = shuffled[np.argsort(y[first[shuffled]], kind="stable")]
    held, owed = np.zeros(len(first), bool), 0.0
    for units in np.split(order, np.flatnonzero(np.diff(y[first[order]])) + 1):
        taken = np.cumsum(np.r_[0, sizes[units]])
        wanted = share * taken[-1]
        count = np.abs(taken[:-1] - (wanted + owed)).argmin()
        held[units[:count]] = True
        owed = np.clip(owed + wanted - taken[count], -1, 1)  # small classes take turns
    if not held.any():
        raise ValueError(
            f"{len(y)} rows in {len(first)} separate groups are too few to hold some out; "
            "give at least five different examples of some class"
        )
    return np.flatnonzero(~held[member_of]), np.flatnonzero(held[member_of])
