"""Lower bounds between pixels, from the sums of a few neighbouring values.

Neighbours in an image rise and fall together, so little cancels in their sum. With P summing runs
of g values, ‖q − x‖₁ >= ‖Pq − Px‖₁ and ‖q − x‖² >= ‖Pq − Px‖² / g. Sums of bytes are exact, so any
bound on the sums is a bound on the rows, at 1 / g of the cost.
"""

from typing import Any

import numpy as np

from shoal.compute.compiled import kernel
from shoal.compute.threads import map_threads
from shoal.neighbors.matrix import Matrix, blocks_of
from shoal.neighbors.protocol import Build

RUNS = (8, 4)  # the values of g, the cheaper first


class PooledBound:
    """Bounds the L1 or L2 distances between `uint8` rows, by the bound that `build` makes."""

    def __init__(self, rows: Matrix, metric: str, run: int, build: Build) -> None:
        self.run = run
        self.inner = build(self._sums(rows))
        self.unit = self.inner.unit * (1 if metric == "l1" else run)
        self.tile_rows, self.tile_queries = self.inner.tile_rows, self.inner.tile_queries

    def of_queries(self, queries: np.ndarray) -> tuple[Any, np.ndarray]:
        return self.inner.of_queries(self._sums(queries))

    def of_rows(self, tile: slice) -> Any:
        return self.inner.of_rows(tile)

    def between(self, queries: Any, rows: Any) -> np.ndarray:
        return self.inner.between(queries, rows)

    def _sums(self, rows: Matrix) -> np.ndarray:
        """Values beyond the last whole run are left out, which can only lower the bound."""
        sums = np.empty((len(rows), rows.shape[1] // self.run), np.uint16)
        run = (0,) * self.run  # a tuple's length is a constant to the compiler
        map_threads(lambda part: _add_runs(rows[part], run, sums[part]), blocks_of(rows))
        return sums


@kernel
def _add_runs(rows: np.ndarray, run: tuple[int, ...], sums: np.ndarray) -> None:
    for i in range(len(rows)):
        row, target = rows[i], sums[i]
        for j in range(len(target)):
            total = np.uint16(0)
            for step in range(len(run)):
                total = np.uint16(total + row[j * len(run) + step])
            target[j] = total
