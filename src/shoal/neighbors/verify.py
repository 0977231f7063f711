"""Turning lower bounds into exact neighbours.

Each query keeps its best k in a heap with the worst at the root. Pairs are ordered by distance,
then by index, so equal distances go to the lower index whatever the order of the visits.
"""

import numpy as np

from shoal.compute.compiled import inlined, kernel_without_allocation
from shoal.neighbors.distances import distance, surely_beyond
from shoal.neighbors.masks import CHUNK, lowest_bit, within

NOBODY = np.iinfo(np.int64).max


def room_for_minima(k: int) -> np.ndarray:
    return np.empty(CHUNK * (1 + k // 16), np.float32)


@kernel_without_allocation
def verify(
    bounds: np.ndarray,
    offsets: np.ndarray,
    unit: float,
    queries: np.ndarray,
    rows: np.ndarray,
    first: int,
    metric: int,
    distances: np.ndarray,
    indices: np.ndarray,
    minima: np.ndarray,
) -> None:
    """Offer `rows`, numbered from `first`, to each query's heap, unless their bounds exclude them.

    Requires bounds[i, j] + offsets[i] <= unit · distance(queries[i], rows[j]). `minima` is
    from `room_for_minima`.
    """
    k = distances.shape[1]
    for i in range(len(queries)):
        bound, best, who = bounds[i], distances[i], indices[i]
        # Into an empty heap, rows with low bounds go first: they make the k-th distance small.
        ceiling = _low_bound(bound, k + 2, minima) if who[0] == NOBODY else np.inf
        while True:
            # Rounding is monotonic: a float32 that is at most a limit is at most the rounded limit.
            limit = np.float32(min(unit * best[0] - offsets[i], ceiling))
            for start in range(0, len(rows), CHUNK):
                bits = within(bound, start, limit)
                while bits:
                    row = start + lowest_bit(bits)
                    bits &= bits - np.uint64(1)
                    unbeatable = best[0] == 0 and first + row > who[0]
                    if bound[row] <= limit and not unbeatable:
                        _offer(queries[i], rows[row], first + row, metric, best, who)
                        limit = np.float32(min(unit * best[0] - offsets[i], ceiling))
                        bound[row] = np.nan  # never within any limit again
            if ceiling == np.inf:
                break
            ceiling = np.inf


@kernel_without_allocation
def verify_all(
    queries: np.ndarray,
    rows: np.ndarray,
    first: int,
    metric: int,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Offer every row to each query's heap, reading it once."""
    for row in range(len(rows)):
        for i in range(len(queries)):
            _offer(queries[i], rows[row], first + row, metric, distances[i], indices[i])


@kernel_without_allocation
def verify_listed(
    queries: np.ndarray,
    rows: np.ndarray,
    listed: np.ndarray,
    metric: int,
    distances: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Offer rows[listed[i]] to query i's heap."""
    for i in range(len(queries)):
        best, who = distances[i], indices[i]
        for row in listed[i]:
            _offer(queries[i], rows[row], row, metric, best, who)


@kernel_without_allocation
def sort_heaps(distances: np.ndarray, indices: np.ndarray) -> None:
    """Put each heap in increasing order."""
    for i in range(len(distances)):
        best, who = distances[i], indices[i]
        for size in range(len(best) - 1, 0, -1):
            last, its_index = best[size], who[size]
            best[size], who[size] = best[0], who[0]
            _replace_root(best, who, size, last, its_index)


@inlined
def _low_bound(bound: np.ndarray, count: int, minima: np.ndarray) -> float:
    """A value that about `count` bounds are within, by bisection among the minima of lanes."""
    lanes = min(len(minima), len(bound))
    minima[:] = np.inf
    for start in range(0, len(bound) - lanes + 1, lanes):
        part = bound[start:]
        for lane in range(lanes):
            minima[lane] = min(part[lane], minima[lane])
    low = high = minima[0]
    for lane in range(lanes):
        low, high = min(low, minima[lane]), max(high, minima[lane])
    for _ in range(7):
        middle, below = (low + high) / np.float32(2), np.int32(0)
        for lane in range(lanes):
            below = np.int32(below + (minima[lane] <= middle))
        low, high = (low, middle) if below >= count else (middle, high)
    return np.float64(high)


@inlined
def _offer(
    query: np.ndarray, row: np.ndarray, number: int, metric: int, best: np.ndarray, who: np.ndarray
) -> None:
    if not surely_beyond(query, row, metric, best[0]):
        exact = distance(query, row, metric)
        if (exact, number) < (best[0], who[0]):
            _replace_root(best, who, len(best), exact, number)


@inlined
def _replace_root(keys: np.ndarray, items: np.ndarray, size: int, key: float, item: int) -> None:
    """Put (key, item) in place of the largest pair in the heap of the first `size` entries."""
    parent = 0
    while 2 * parent + 1 < size:
        child, other = 2 * parent + 1, min(2 * parent + 2, size - 1)
        if (keys[other], items[other]) > (keys[child], items[child]):
            child = other
        if (keys[child], items[child]) <= (key, item):
            break
        keys[parent], items[parent] = keys[child], items[child]
        parent = child
    keys[parent], items[parent] = key, item
