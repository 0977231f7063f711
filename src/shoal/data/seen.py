"""Recognising the rows that a model was trained on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shoal.compute.blocks import row_blocks
from shoal.data.copies import DISTINCT_FROM, equality_is_ordinary
from shoal.data.digests import byte_digests, mixed
from shoal.data.rows import Rows


@dataclass(frozen=True, eq=False)
class Seen:
    digests: np.ndarray
    # Where different things give equal rows, a row is known only together with its place.
    places: np.ndarray | None = None
    of_bytes: bool = False  # whether these are digests of the stored bytes, as in format version 1

    @classmethod
    def of(cls, rows: Rows) -> Self:
        if equality_is_ordinary(rows):
            return cls(rows.hashes(), rows.index)
        return cls(np.unique(rows.hashes()))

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
