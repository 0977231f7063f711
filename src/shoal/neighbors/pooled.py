"""Lower bounds between pixels, from the sums of a few neighbouring values.

Neighbours in an image rise and fall together, so little cancels in their sum. With P summing runs
of g values, ‖q − x‖₁ >= ‖Pq − Px‖₁ and ‖q − x‖² >= ‖Pq − Px‖² / g. Sums of bytes are exact, so any
bound on the sums is a bound on the rows, at 1 / g of the cost.
"""

import numpy as np

from shoal.compute.compiled import kernel
from shoal.compute.threads import map_threads
from shoal.neighbors.euclidean import EuclideanBound
from shoal.neighbors.manhattan import ManhattanBound
from shoal.neighbors.matrix import Matrix, blocks_of

RUNS = (8, 4)  # the values of g, the cheaper first


class PooledBound:
    """Bounds the L1 or L2 distances from `uint8` queries to `uint8` rows."""

    def __init__(self, rows: Matrix, metric: str, run: int) -> None:
        self.run = run
        sums = self._sums(rows)
        self.inner = ManhattanBound(sums) if metric == "l1" else EuclideanBound(sums, cosine=False)
        self.unit = self.inner.unit * (1 if metric == "l1" else run)
        self.tile_rows = self.inner.tile_rows

    def prepare(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.inner.prepare(self._sums(queries))

    def fill(self, sketch: np.ndarray, tile: slice, out: np.ndarray) -> None:
        self.inner.fill(sketch, tile, out)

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
