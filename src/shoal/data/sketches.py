"""A few bytes for each training photo, by which a model knows its near copies later.

A sketch is the thumbnail of `near_copies`, projected on random axes. That keeps cosine distances
to about a quarter of their size, and far too little to show the photo. Model files store sketches,
so the formula must stay.
"""

import numpy as np

from shoal.compute.blocks import row_blocks
from shoal.compute.threads import map_threads
from shoal.data.digests import mixed
from shoal.data.near_copies import CLOSE, NEIGHBOR, copy_limits, in_one_plane, thumbnails, units
from shoal.data.rows import Rows

PATTERN_AXES, COLOUR_AXES = 32, 16  # of the thumbnail less its mean colour, and with it
ZERO, ONE = 128, 32  # the byte for a projection of 0, and the steps to one of 1
ROUNDING = 1e-4  # the cosine distance that bytes can hide


def sketches_of(images: Rows) -> np.ndarray:
    """(N, PATTERN_AXES + COLOUR_AXES) bytes"""

    def sketched(part: slice) -> np.ndarray:
        thumbs = thumbnails(images.images(part))
        pattern = _projected(units(thumbs), PATTERN_AXES)
        return np.hstack([pattern, _projected(units(in_one_plane(thumbs)), COLOUR_AXES)])

    return np.vstack(map_threads(sketched, row_blocks(*images.shape)))


def copy_pairs(new: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The positions (pairs, 2) of a `new` sketch, and of a `known` one that it is a copy of."""
    from shoal.neighbors.search import Index

    patterns, index = new[:, :PATTERN_AXES].copy(), Index(known[:, :PATTERN_AXES].copy(), "l2")
    found = index.search(patterns, min(NEIGHBOR, len(known)))
    distances = _cosine_distances(found.distances, PATTERN_AXES)
    not_blank = (patterns != ZERO).any(axis=1, keepdims=True)
    row, rank = np.nonzero((distances < copy_limits(distances)[:, None]) & not_blank)
    pairs = np.column_stack([row, found.indices[row, rank]])
    gaps = new[row, PATTERN_AXES:].astype(np.float32) - known[pairs[:, 1], PATTERN_AXES:]
    return pairs[_cosine_distances(np.linalg.norm(gaps, axis=1), COLOUR_AXES) < CLOSE]


def _projected(vectors: np.ndarray, count: int) -> np.ndarray:
    """On axes of ±1, which no release of NumPy can change.  (N, D) -> (N, count)"""
    bits = mixed(np.arange(vectors.shape[1] * count, dtype=np.uint64)) & np.uint64(1)
    axes = 2 * bits.astype(np.float32).reshape(-1, count) - 1
    return np.clip(np.rint(vectors @ axes * ONE + ZERO), 0, 255).astype(np.uint8)


def _cosine_distances(between_sketches: np.ndarray, axes: int) -> np.ndarray:
    return (between_sketches / ONE) ** 2 / (2 * axes) + ROUNDING
