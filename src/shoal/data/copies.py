"""Which rows are copies of one another, and so must stay on one side of a split."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shoal.compute.blocks import row_blocks
from shoal.compute.threads import map_threads
from shoal.data.digests import value_digests
from shoal.data.near_copies import near_pairs, thumbnails
from shoal.data.rows import Rows
from shoal.progress import Progress, Tally, silent

DISTINCT_FROM = 48  # pixels; so many are not all equal by chance
BY_CHANCE = 0.05  # equal partners that a row may expect, if equality is to mean anything
LEAST_SIDE = 8  # of images that can be told apart by their thumbnails
FEW_COPIES = 4


def equality_is_ordinary(rows: Rows) -> bool:
    """Whether the columns have so few distinct values that different things give equal rows."""
    if rows.spec.is_image and rows.shape[1] >= DISTINCT_FROM:
        return False
    some, partners = rows[:: len(rows) // 4000 + 1], float(len(rows))
    for column in some.T:
        partners *= np.sum((np.unique_counts(column).counts / len(some)) ** 2)
        if partners <= BY_CHANCE:
            return False
    return True


def has_thumbnails(rows: Rows) -> bool:
    return rows.spec.is_image and min(rows.spec.shape[:2]) >= LEAST_SIDE


def find_copies(
    parts: Sequence[Rows], progress: Progress = silent
) -> tuple[list[Rows], np.ndarray, np.ndarray]:
    """The parts with their digests; and the pairs (n, 2) of equal rows, and of near copies.

    Rows are numbered through all the parts in turn. Each is read once.
    """
    spec = parts[0].spec
    images = has_thumbnails(parts[0])
    hashed, thumbs, tally = [], [], Tally(progress, sum(map(len, parts)))
    for rows in parts:

        def look_at(part: slice, rows: Rows = rows) -> tuple[np.ndarray, np.ndarray | None]:
            x = rows[part]
            small = thumbnails(x.reshape(-1, *spec.image_shape)) if images else None
            tally.add(len(x))
            return value_digests(x), small

        found = map_threads(look_at, row_blocks(*rows.shape))
        hashed.append(replace(rows, digests=np.concatenate([digests for digests, _ in found])))
        thumbs += [some for _, some in found if some is not None]
    first = first_equal(np.concatenate([rows.hashes() for rows in hashed]))
    repeats = first != np.arange(len(first))
    equal = near = np.empty((0, 2), np.intp)
    if repeats.any() and not equality_is_ordinary(parts[0]):
        equal = np.column_stack([first[repeats], np.flatnonzero(repeats)])
    if images:
        distinct, every = np.flatnonzero(~repeats), np.concatenate(thumbs)
        near = distinct[near_pairs(every[distinct] if repeats.any() else every)]
    return hashed, equal, near


def with_copies(rows: Rows) -> Rows:
    """For rows that no reader has looked over."""
    if rows.copies is not None:
        return rows
    (rows,), equal, near = find_copies([rows])
    return replace(rows, copies=copy_groups(rows.labels, equal, near)[0])


def copy_groups(labels: np.ndarray, equal: np.ndarray, near: np.ndarray) -> tuple[np.ndarray, int]:
    """For each row the first of its copies; and how many look alike but are not kept together.

    What makes up most of a class cannot be kept on one side, or the class could not be tested.
    """
    count, left_apart = len(labels), 0
    equal, near = (pairs[pairs.max(axis=1, initial=0) < count] for pairs in (equal, near))
    for with_near in (True, False):
        first = first_linked(count, np.vstack([equal, near]))
        too_many = most_of_a_class(first, labels)
        if not too_many.any():
            return first, left_apart
        left_apart = max(left_apart, int(too_many.sum()))
        near = near[~too_many[near[:, 0]]]
        equal = equal if with_near else equal[~too_many[equal[:, 0]]]
    return first_linked(count, np.vstack([equal, near])), left_apart


def most_of_a_class(first: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Whether each labelled row has more than a few copies, which make up most of its class.

    `first` is from `first_linked`, and may go on to rows without labels.
    """
    labelled = first[: len(labels)]
    many = np.bincount(first)[labelled] > FEW_COPIES
    return many & (np.bincount(labelled)[labelled] > np.bincount(labels)[labels[labelled]] / 2)


def first_linked(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` rows, the first that a chain of `pairs` leads to."""
    if not len(pairs):
        return np.arange(count)
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
    return first_equal(connected_components(links, directed=False)[1])


def first_equal(values: np.ndarray) -> np.ndarray:
    """For each value, the position of the first that equals it."""
    unique = np.unique_all(values)
    return unique.indices[unique.inverse_indices]
