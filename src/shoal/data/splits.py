"""Seeded, stratified splits that keep related rows on one side."""

import hashlib
from collections.abc import Iterable

import numpy as np


def row_digests(X: Iterable[np.ndarray]) -> np.ndarray:
    """A 64-bit number for each row, equal for identical rows."""
    digests = (hashlib.sha256(np.ascontiguousarray(row).data).digest()[:8] for row in X)
    return np.frombuffer(b"".join(digests), "<u8")


def copy_ids(X: Iterable[np.ndarray]) -> np.ndarray:
    """For each row, the index of the first row that is identical to it."""
    _, first, which = np.unique(row_digests(X), return_index=True, return_inverse=True)
    return first[which]


def split(
    y: np.ndarray, share: float, seed: int, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that stay, and about `share` of each class that is held out.

    Rows with equal `groups` go together, counted under the class of the first. Every class keeps
    something to train on, so a class with one member stays.
    """
    groups = np.arange(len(y)) if groups is None else groups
    _, first, member_of, sizes = np.unique(groups, True, True, True)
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
