"""Identical rows. Ties go to the lower index, so only the first k copies can be neighbours."""

import numpy as np

from shoal.compute.blocks import blocks
from shoal.neighbors.matrix import Matrix, blocks_of

SAMPLE_ROWS = 512
COMMON = 0.1  # the share of copies in a sample from which counting them all pays


def copies_are_common(rows: Matrix) -> bool:
    sample = rows[:: len(rows) // SAMPLE_ROWS + 1]
    return len({row.tobytes() for row in sample}) < (1 - COMMON) * len(sample)


def earlier_copies(rows: Matrix) -> np.ndarray:
    """For each row, at most the number of identical rows before it, and nearly always that."""
    direction = np.random.default_rng(0).standard_normal(rows.shape[1])
    keys = [np.einsum("ij,j->i", rows[part], direction) for part in blocks_of(rows)]
    order = np.argsort(np.concatenate(keys), kind="stable")
    # Sorting only brings copies together; it is the comparison that decides.
    repeats = order[1:] > order[:-1]
    for part in blocks(len(repeats), 2**17 // rows.shape[1]):
        repeats[part] &= np.all(rows[order[1:][part]] == rows[order[:-1][part]], axis=1)
    place = np.arange(len(rows))
    counts = np.empty_like(place)
    counts[order] = place - np.maximum.accumulate(np.where(np.r_[False, repeats], 0, place))
    return counts
