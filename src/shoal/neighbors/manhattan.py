"""Lower bounds on L1 distances, from sums of byte differences.

Each value is rounded to one of 256 levels, and a row's rounding errors add up to its `error`. By
the triangle inequality, ‖q − x‖₁ >= ‖code(q) − code(x)‖₁ − error(q) − error(x). Pixels are their
own codes.
"""

import numpy as np

from shoal.compute.compiled import kernel
from shoal.compute.threads import map_threads
from shoal.neighbors.bytesums import absolute_differences
from shoal.neighbors.matrix import Matrix, blocks_of

SLACK = 1e-6  # covers the rounding of a bound to float32


class ManhattanBound:
    """Bounds the distances to `rows`."""

    tile_rows, tile_queries = 4096, 1024

    def __init__(self, rows: Matrix) -> None:
        width = rows.shape[1]
        self.codes: Matrix
        if rows.dtype == np.uint8:
            self.low, self.levels = np.zeros(width), 1.0
            self.codes, self.errors = rows, np.zeros(len(rows))
        else:
            parts = blocks_of(rows)
            extremes = np.vstack(map_threads(lambda part: _extremes(rows[part]), parts))
            self.low = extremes.min(axis=0).astype(np.float64)
            self.levels = 255 / max((extremes.max(axis=0) - self.low).max(), 1e-100)
            codes, self.errors = np.empty(rows.shape, np.uint8), np.empty(len(rows))

            def encode(part: slice) -> None:
                codes[part], self.errors[part], _ = _encode(rows[part], self.low, self.levels)

            map_threads(encode, parts)
            self.codes = codes
        self.unit = self.levels * (1 + SLACK)

    def of_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The queries' codes, and their offsets."""
        codes, errors, beyond = _encode(queries, self.low, self.levels)
        # What lies beyond the levels is that much farther from every row.
        return codes, beyond - errors - SLACK * queries.shape[1]

    def of_rows(self, tile: slice) -> tuple[np.ndarray, np.ndarray]:
        return self.codes[tile], self.errors[tile]

    def between(self, queries: np.ndarray, rows: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        codes, errors = rows
        bounds = np.empty((len(queries), len(codes)), np.float32)
        _differences(queries, codes, errors, bounds)
        return bounds


def _extremes(rows: np.ndarray) -> np.ndarray:
    return np.stack([rows.min(axis=0), rows.max(axis=0)])


@kernel
def _encode(rows: np.ndarray, low: np.ndarray, levels: float) -> tuple[np.ndarray, ...]:
    codes = np.empty(rows.shape, np.uint8)
    errors, beyond = np.empty(len(rows)), np.empty(len(rows))
    for i in range(len(rows)):
        error = excess = 0.0
        for j in range(rows.shape[1]):
            value = (rows[i, j] - low[j]) * levels
            inside = min(max(value, 0.0), 255.0)
            codes[i, j] = code = np.rint(inside)
            error, excess = error + abs(inside - code), excess + abs(value - inside)
        errors[i], beyond[i] = error, excess
    return codes, errors, beyond


@kernel
def _differences(
    queries: np.ndarray, rows: np.ndarray, errors: np.ndarray, out: np.ndarray
) -> None:
    # A few rows stay in the fastest cache while all the queries pass by.
    group = max(16_384 // rows.shape[1], 1)
    for start in range(0, len(rows), group):
        for i in range(len(queries)):
            for j in range(start, min(start + group, len(rows))):
                out[i, j] = absolute_differences(queries[i], rows[j]) - errors[j]
