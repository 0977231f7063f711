"""What the rows' neighbours and pixels show apart from labels: outliers and blanks."""

import numpy as np

from shoal.compute.blocks import row_blocks
from shoal.compute.threads import map_threads
from shoal.data.copies import LEAST_SIDE
from shoal.data.rows import Rows
from shoal.neighbors.votes import Neighbors

OUTLIER_RANK = 5  # so that a few strangers of one kind cannot hide each other
FENCES = {"cosine": 2, "l2": 6}  # interquartile ranges above the upper quartile
BLANK_SHARE = 0.05  # of the median image's contrast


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
        planes = np.moveaxis(rows.images(part), 3, 1).astype(np.float32, order="C")
        return planes.std(axis=(2, 3)).max(axis=1)

    contrasts = np.concatenate(map_threads(contrast, row_blocks(*rows.shape)))
    return contrasts <= BLANK_SHARE * np.median(contrasts)
