"""Turning lower bounds into exact neighbours.

Each query keeps its best k in a heap with the worst at the root. Pairs are ordered by distance,
then by index, so equal distances go to the lower index whatever the order of the visits.
"""

import numpy as np

from shoal.compute.compiled import inlined, kernel
from shoal.neighbors.distances import distance

NOBODY = np.iinfo(np.int64).max
CHUNK = 64  # bounds compared at once


@kernel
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
) -> int:
    """Offer `rows`, numbered from `first`, to each query's heap; return the distances computed.

    Requires bounds[i, j] + offsets[i] <= unit · distance(queries[i], rows[j]).
    """
    visits = 0
    seeds = min(distances.shape[1] + 2, len(rows)) if first == 0 else 0
    lowest, order = np.empty(seeds), np.empty(seeds, np.int64)
    lanes = CHUNK * (1 + seeds // 16)
    minima, where = np.empty(lanes, np.float32), np.empty(lanes, np.int32)
    for i in range(len(queries)):
        bound, best, who = bounds[i], distances[i], indices[i]
        # The rows with the lowest bounds go first: they make the k-th distance small at once.
        if seeds:
            _select(bound, minima, where, lowest, order)
        j = -1
        for turn in range(seeds + len(rows)):
            if turn < seeds:
                row = order[turn]
            else:
                row = j = _next_within(bound, j + 1, unit * best[0] - offsets[i])
                if j == len(rows) or (best[0] == 0 and first + j > who[0]):  # nothing later can win
                    break
            exact = distance(queries[i], rows[row], metric)
            if (exact, first + row) < (best[0], who[0]):
                _replace_root(best, who, len(best), exact, first + row)
            bound[row] = np.nan  # never within any limit again
            visits += 1
    return visits


@kernel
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
            exact = distance(queries[i], rows[row], metric)
            if (exact, row) < (best[0], who[0]):
                _replace_root(best, who, len(best), exact, row)


@kernel
def sort_heaps(distances: np.ndarray, indices: np.ndarray) -> None:
    """Put each heap in increasing order."""
    for i in range(len(distances)):
        best, who = distances[i], indices[i]
        for size in range(len(best) - 1, 0, -1):
            last, its_index = best[size], who[size]
            best[size], who[size] = best[0], who[0]
            _replace_root(best, who, size, last, its_index)


@inlined
def _select(
    bound: np.ndarray, minima: np.ndarray, where: np.ndarray, lowest: np.ndarray, order: np.ndarray
) -> None:
    """Fill `order` with the positions of low bounds: the best minima of interleaved lanes."""
    lanes = min(len(minima), len(bound))
    minima[:], where[:], lowest[:], order[:] = np.inf, 0, np.inf, NOBODY
    for start in range(0, len(bound) - lanes + 1, max(lanes, 1)):
        part = bound[start:]
        for lane in range(lanes):
            where[lane] = start if part[lane] < minima[lane] else where[lane]
            minima[lane] = min(part[lane], minima[lane])
    for lane in range(lanes):
        if minima[lane] < lowest[0]:
            _replace_root(lowest, order, len(order), np.float64(minima[lane]), where[lane] + lane)


@inlined
def _next_within(bound: np.ndarray, start: int, limit: float) -> int:
    """The first position from `start` with a bound of at most `limit`, or else the length."""
    # Rounding is monotonic, so a float32 that is at most `limit` is at most the rounded limit.
    within, j, end = np.float32(limit), np.uint64(start), np.uint64(len(bound))
    one, chunk = np.uint64(1), np.uint64(CHUNK)  # unsigned indices need no test for negatives
    while j < end:
        stop = min(j - j % chunk + chunk, end)
        while j < stop:
            if bound[j] <= within:
                return np.int64(j)  # type: ignore[return-value]
            j += one
        while j + chunk <= end:
            found = False
            for step in range(CHUNK):
                found |= bound[j + np.uint64(step)] <= within
            if found:
                break
            j += chunk
    return len(bound)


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
