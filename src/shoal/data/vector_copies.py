"""Each row's nearest others by a vector that describes it, and the copies that those show."""

import numpy as np

from shoal.compute.blocks import blocks
from shoal.compute.threads import map_threads
from shoal.data.alignment import aligned_distances
from shoal.data.rows import Rows
from shoal.neighbors.search import Index
from shoal.neighbors.votes import Neighbors
from shoal.progress import Progress, silent

NEIGHBORS = 20
BLOCK = 16_384  # rows that are searched for at a time
# A copy's distance is at most this share of the last neighbour's: if pixels can confirm it, or not.
CANDIDATE_SHARE, UNCONFIRMED_SHARE, UNCONFIRMED_DISTANCE = 0.5, 0.2, 0.1
CANDIDATES = 3  # of each row's neighbours
ALIGNED_DISTANCE, TIMES_CLOSER = 0.015, 10


def nearest_others(vectors: Rows, metric: str, progress: Progress = silent) -> Neighbors:
    """Each row's neighbours among the other rows."""
    count, index = min(NEIGHBORS, len(vectors) - 1), Index(vectors, metric)
    distances = np.empty((len(vectors), count), np.float32)
    indices = np.empty((len(vectors), count), np.int32)
    for part in blocks(len(vectors), BLOCK):
        found = index.search(vectors[part], count + 1)
        itself = found.indices == np.arange(part.start, part.stop)[:, None]
        itself[~itself.any(axis=1), -1] = True  # among many equal rows, it may not be found
        distances[part], indices[part] = (each[~itself].reshape(-1, count) for each in found)
        progress(part.stop / len(vectors))
    return Neighbors(distances, indices)


def copies_by_vectors(neighbors: Neighbors, pixels: Rows | None) -> np.ndarray:
    """Pairs (n, 2) of rows that lie unusually close, and whose `pixels`, if any, can be aligned.

    Frames of a fixed camera can all be aligned, so a copy must fit far better than the last
    neighbour does.
    """
    distances, last = neighbors.distances[:, :CANDIDATES], neighbors.distances[:, -1:]
    if pixels is None:
        close = (distances < UNCONFIRMED_SHARE * last) & (distances < UNCONFIRMED_DISTANCE)
    else:
        close = distances < CANDIDATE_SHARE * last
    row, rank = np.nonzero(close)
    pairs = np.column_stack([row, neighbors.indices[row, rank]])
    if pixels is None or not len(pairs):
        return pairs

    def confirmed(part: slice) -> np.ndarray:
        some = pairs[part]
        fits = aligned_distances(pixels.images(some[:, 0]), pixels.images(some[:, 1]))
        some, fits = some[fits < ALIGNED_DISTANCE], fits[fits < ALIGNED_DISTANCE]
        if not len(some):
            return some
        far = pixels.images(neighbors.indices[some[:, 0], -1])
        return some[fits * TIMES_CLOSER < aligned_distances(pixels.images(some[:, 0]), far)]

    return np.vstack(map_threads(confirmed, blocks(len(pairs), 2**19 // pixels.shape[1])))
