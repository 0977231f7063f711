"""A batch that stays in bytes, and its products with a matrix of floats.

The bytes go into a product as they are, and the mean's part is subtracted afterwards. Only the
other factor is rounded: each unit's weights, or its gradients, to 127 levels of their own. Threads
share out the columns, so each keeps its own bytes and weights in its cache for the whole step.
"""

from dataclasses import dataclass, field, replace
from functools import reduce
from operator import iadd
from typing import Self

import numpy as np

from shoal.compute.compiled import kernel
from shoal.compute.divide import THREAD_PRODUCTS, divide
from shoal.compute.int8 import SEVEN_BITS, ZERO, byte_product, encode, transposed


@dataclass(frozen=True, eq=False)
class ScaledBytes:
    """The float32 matrix (X[rows] − mean) · scale, (N, D), or its transpose. X is `uint8`."""

    X: np.ndarray
    rows: np.ndarray
    mean: np.ndarray  # float32 (D,)
    scale: float
    is_transposed: bool = False
    gathered: dict[tuple[int, int], np.ndarray] = field(default_factory=dict)

    ndim = 2

    @property
    def mT(self) -> Self:
        return replace(self, is_transposed=not self.is_transposed)

    def __getitem__(self, some: slice) -> Self:
        return replace(self, rows=self.rows[some], gathered={})

    def cells_as_rows(self, cells: int) -> Self:
        """(N, cells · K) -> (cells · N, K). All the cells must have one mean."""
        depth = len(self.mean) // cells
        rows = (np.arange(cells)[:, None] + cells * self.rows).ravel()
        X, mean = self.X.reshape(-1, depth), self.mean[:depth]
        return replace(self, X=X, rows=rows, mean=mean, gathered={})

    def left_product(self, a: np.ndarray) -> np.ndarray:
        """a @ self, for a float32 matrix with a row for each unit."""
        a, width = np.ascontiguousarray(a), len(self.mean)
        most = len(a) * len(self.rows) * width // THREAD_PRODUCTS

        def sum_over(columns: slice) -> np.ndarray:
            codes, steps = _coded(a, columns)
            sums = byte_product(codes, transposed(self._signed(columns)), ZERO).view(np.float32)
            _finish_sums_over_columns(sums, codes, steps, self.mean[columns], self.scale)
            return sums

        if self.is_transposed:
            return reduce(iadd, divide(sum_over, width, most))

        codes, steps = _coded(a, slice(0, len(self.rows)))
        out = np.empty((len(a), width), np.float32)

        def fill(columns: slice) -> None:
            sums, mean = byte_product(codes, self._signed(columns), ZERO), self.mean[columns]
            _finish_sums_over_rows(sums, codes, steps, mean, self.scale, out, columns.start)

        divide(fill, width, most)
        return out

    def _signed(self, columns: slice) -> np.ndarray:
        """X[rows, columns] − 128 as `int8`, gathered once for both products."""
        key = columns.start, columns.stop
        if key not in self.gathered:
            self.gathered[key] = _gather_signed(self.X, self.rows, *key)
        return self.gathered[key]


def _coded(a: np.ndarray, columns: slice) -> tuple[np.ndarray, np.ndarray]:
    codes = np.empty((len(a), columns.stop - columns.start), np.uint8)
    return codes, encode(a, SEVEN_BITS, ZERO, codes, columns.start)


@kernel
def _gather_signed(X: np.ndarray, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
    out = np.empty((len(rows), stop - start), np.int8)
    for i in range(len(rows)):
        source, target = X[rows[i], start:], out[i]
        for j in range(len(target)):
            target[j] = source[j] - 128
    return out


@kernel
def _finish_sums_over_columns(
    sums: np.ndarray, codes: np.ndarray, steps: np.ndarray, mean: np.ndarray, scale: float
) -> None:
    """Turn the integers whose bits `sums` holds into step · scale · Σ code[d] (x[d] − mean[d])."""
    for unit in range(len(sums)):
        code, line, of_mean = codes[unit], sums[unit], np.float32(0)
        for d in range(len(code)):
            of_mean += np.float32(np.int32(code[d] - ZERO)) * (mean[d] - np.float32(128))
        gain = np.float32(steps[unit] * scale)
        for n in range(len(line)):
            line[n] = gain * (np.float32(np.float32(line[n]).view(np.int32)) - of_mean)


@kernel
def _finish_sums_over_rows(
    sums: np.ndarray,
    codes: np.ndarray,
    steps: np.ndarray,
    mean: np.ndarray,
    scale: float,
    out: np.ndarray,
    start: int,
) -> None:
    """out[unit, start + d] = step · scale · Σ code[n] (x[n, d] − mean[d]), over the rows n."""
    for unit in range(len(out)):
        source, target = sums[unit], out[unit, start:]
        total = np.float32(np.int64(codes[unit].sum()) - ZERO * codes.shape[1])
        gain = np.float32(steps[unit] * scale)
        for d in range(len(source)):
            target[d] = gain * (np.float32(source[d]) - total * (mean[d] - np.float32(128)))
