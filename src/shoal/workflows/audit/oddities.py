"""What the rows' neighbours and pixels show apart from labels: copies, outliers and blanks."""

import numpy as np

from shoal.compute.blocks import blocks, row_blocks
from shoal.compute.threads import map_threads
from shoal.data.alignment import aligned_distances
from shoal.data.copies import LEAST_SIDE
from shoal.data.rows import Rows
from shoal.neighbors.votes import Neighbors

# A copy's distance is at most this share of the last neighbour's: if pixels can confirm it, or not.
CANDIDATE_SHARE, UNCONFIRMED_SHARE, UNCONFIRMED_DISTANCE = 0.5, 0.2, 0.1
CANDIDATES = 3  # of each row's neighbours
ALIGNED_DISTANCE, TIMES_CLOSER = 0.015, 10
OUTLIER_RANK = 5  # so that a few strangers of one kind cannot hide each other
FENCES = {"cosine": 2, "l2": 6}  # interquartile ranges above the upper quartile
BLANK_SHARE = 0.05  # of the median image's contrast


def copies_by_vectors(neighbors: Neighbors, images: Rows | None) -> np.ndarray:
    """Pairs (n, 2) of rows that lie unusually close and, if they are `images`, can be aligned.

    Frames of a fixed camera can all be aligned, so a copy must fit far better than the last
    neighbour does.
    """
    distances, last = neighbors.distances[:, :CANDIDATES], neighbors.distances[:, -1:]
    if images is None:
        close = (distances < UNCONFIRMED_SHARE * last) & (distances < UNCONFIRMED_DISTANCE)
    else:
        close = distances < CANDIDATE_SHARE * last
    row, rank = np.nonzero(close)
    pairs = np.column_stack([row, neighbors.indices[row, rank]])
    if images is None or not len(pairs):
        return pairs

    def confirmed(part: slice) -> np.ndarray:
        some = pairs[part]
        fits = aligned_distances(_pictures(images, some[:, 0]), _pictures(images, some[:, 1]))
        some, fits = some[fits < ALIGNED_DISTANCE], fits[fits < ALIGNED_DISTANCE]
        if not len(some):
            return some
        far = _pictures(images, neighbors.indices[some[:, 0], -1])
        return some[fits * TIMES_CLOSER < aligned_distances(_pictures(images, some[:, 0]), far)]

    return np.vstack(map_threads(confirmed, blocks(len(pairs), 2**19 // images.shape[1])))


def outlier_distances(neighbors: Neighbors, first_copy: np.ndarray) -> np.ndarray:
    """How far each row lies from its fifth neighbour, not counting its own copies."""
    others = np.cumsum(first_copy[neighbors.indices] != first_copy[:, None], axis=1, dtype=np.int8)
    rank = np.minimum((others < OUTLIER_RANK).sum(axis=1), others.shape[1] - 1)
    return neighbors.distances[np.arange(len(rank)), rank]


def are_outliers(distances: np.ndarray, metric: str) -> np.ndarray:
    """Beyond Tukey's fence. Where most rows repeat, any that does not would be, so none is."""
    low, high = np.quantile(distances, [0.25, 0.75])
    fence = max(high + FENCES[metric] * (high - low), 1.5 * high)
    return distances > (fence if low > 1e-6 else np.inf)


def are_blank(rows: Rows) -> np.ndarray:
    """Which are images of one colour, or nearly."""
    if not rows.spec.is_image or min(rows.spec.shape[:2]) < LEAST_SIDE:
        return np.zeros(len(rows), bool)

    def contrast(part: slice) -> np.ndarray:
        planes = np.moveaxis(_pictures(rows, part), 3, 1).astype(np.float32, order="C")
        return planes.std(axis=(2, 3)).max(axis=1)

    contrasts = np.concatenate(map_threads(contrast, row_blocks(*rows.shape)))
    return contrasts <= BLANK_SHARE * np.median(contrasts)


def _pictures(images: Rows, which: np.ndarray | slice) -> np.ndarray:
    return images[which].reshape(-1, *images.spec.image_shape)
