"""Recognising the rows that a model was trained on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shoal.compute.blocks import row_blocks
from shoal.compute.randomness import sample
from shoal.data.copies import (
    DISTINCT_FROM,
    equality_is_ordinary,
    first_linked,
    has_thumbnails,
    most_of_a_class,
)
from shoal.data.digests import byte_digests, mixed
from shoal.data.near_copies import SIDE
from shoal.data.rows import Rows
from shoal.data.sketches import copy_pairs, sketches_of
from shoal.inputs.photos import Photos
from shoal.inputs.spec import InputSpec

MOST_SKETCHES = 2**16


@dataclass(frozen=True, eq=False)
class Seen:
    digests: np.ndarray
    # Where different things give equal rows, a row is known only together with its place.
    places: np.ndarray | None = None
    of_bytes: bool = False  # whether these are digests of the stored bytes, as in format version 1
    sketches: np.ndarray | None = None  # if the rows were photos

    @classmethod
    def of(cls, rows: Rows) -> Self:
        if equality_is_ordinary(rows):
            return cls(rows.hashes(), rows.index)
        return cls(np.unique(rows.hashes()))

    def with_sketches(self, rows: Rows, spec: InputSpec) -> Self:
        """Of the training rows, if they are photos, for a model that takes inputs like `spec`."""
        if not isinstance(photos := rows.source, Photos):
            return self
        # A backbone takes photos at another size. Only even parts give the same thumbnail at both.
        height, width, _ = photos.format.shape
        if rows.spec.shape != spec.shape and (height != width or height % SIDE):
            rows = replace(rows, source=Photos(photos.files, spec.photo_format), spec=spec)
        if not has_thumbnails(rows):
            return self
        some = rows.subset(sample(len(rows), MOST_SKETCHES, seed=0))
        return replace(self, sketches=np.unique(sketches_of(some), axis=0))

    def near_copies(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Whether each of `rows` is a near copy of a training photo, and whether it may be one.

        What makes up most of a class may as well be a few frames from a fixed camera.
        """
        close = np.zeros(len(rows), bool)
        if self.sketches is None or not has_thumbnails(rows):
            return close, close
        new, known = copy_pairs(sketches_of(rows), self.sketches).T
        close[new] = True
        links = np.column_stack([new, len(rows) + known])
        too_many = most_of_a_class(first_linked(len(rows) + len(self.sketches), links), rows.labels)
        return close & ~too_many, close & too_many

    def among(self, rows: Rows) -> np.ndarray:
        """Whether each of `rows` was trained on."""
        nothing = np.zeros(len(rows), bool)
        if self.of_bytes:
            blocks = (np.asarray(rows.stored(part)) for part in row_blocks(*rows.shape))
            seen = np.isin(byte_digests(row.data for x in blocks for row in x), self.digests)
            # A few narrow rows may be equal by chance; half of the training set is not.
            by_chance = rows.shape[1] < DISTINCT_FROM and seen.sum() <= len(self.digests) / 2
            return nothing if by_chance else seen
        if self.places is None:
            return np.isin(rows.hashes(), self.digests)
        seen = np.isin(_placed(rows.hashes(), rows.index), _placed(self.digests, self.places))
        same_file = seen.sum() >= 0.99 * np.isin(rows.index, self.places).sum()
        return seen if same_file else nothing


def _placed(digests: np.ndarray, places: np.ndarray) -> np.ndarray:
    return digests ^ mixed(places.astype(np.uint64))
