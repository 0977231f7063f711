"""Lower bounds on L2 and cosine distances, from one matrix product.

‖q − x‖² = ‖q‖² + ‖x‖² − 2 q·x. Split each vector into its projection z on a few orthonormal axes
and a leftover of length ρ; then q·x <= z_q·z_x + ρ_q ρ_x, a product of short vectors. Cosine
distance is half the squared distance between unit vectors. `docs/rounding.md` derives the
allowance for rounding.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shoal.compute.compiled import kernel
from shoal.compute.threads import map_threads
from shoal.neighbors.axes import Axes
from shoal.neighbors.bytesums import minus_squared_differences
from shoal.neighbors.matrix import Matrix, blocks_of

KEPT_BYTES = 2**28  # of projections
TOO_FAR = 1e30  # beyond this squared norm, float32 products might overflow


def gamma(n: int) -> float:
    """The largest relative error of a sum of n float32 products: at least (1 + u)ⁿ − 1."""
    return math.expm1(n * 2.0**-24)


class Sketch(NamedTuple):
    """Centred and scaled rows, as a bound sees them."""

    vectors: np.ndarray  # float32 (N, r): the rows themselves, or their projections
    leftovers: np.ndarray  # (N,) at least the length of what the projection leaves out
    squares: np.ndarray  # (N,) (1 − allowance) ‖x‖²

    def joined(self) -> np.ndarray:
        return np.column_stack([self.vectors, *np.array(self[1:], np.float32)])


class EuclideanBound:
    """Bounds the distances to `rows`; with `axes`, by way of their projections."""

    def __init__(self, rows: Matrix, cosine: bool, axes: Axes | None = None) -> None:
        self.rows, self.cosine, self.axes = rows, cosine, axes
        width = rows.shape[1]
        self.width = axes.count if axes else width
        # Any centre and any power of two keep the bound valid; typical ones keep it tight.
        few, _ = self._centred(rows[:: len(rows) // 128 + 1], np.zeros(width), 1.0, np.float64)
        self.centre = few.mean(axis=0)
        if rows.dtype == np.uint8 and not cosine:
            self.centre = np.rint(self.centre)
        exponent = np.frexp(np.abs(few - self.centre).max())[1]
        self.scale = 2.0 ** -np.clip(exponent, -200, 200)
        self.unit = self.scale**2 * (2 if cosine else 1)
        self.drift = np.sqrt(axes.count) * gamma(width + 1) if axes else 0.0
        self.allowance = 2 * gamma(self.width + 9) + 2 * self.drift + self.drift**2
        self.tile_rows = min(max(2**21 // self.width, 64), 2048)
        self.tile_queries = min(max(2 * self.width, 64), 1024)

    def of_queries(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        side = self.sketch(queries).joined()
        offsets = self.offsets(side[:, -1])
        side[:, -1] = -0.5
        return -2 * side, offsets

    def of_rows(self, tile: slice) -> np.ndarray:
        """Unprojected, or of very many rows, the rows' side is too large to keep."""
        keep = self.axes and 4 * len(self.rows) * self.width <= KEPT_BYTES
        return self.all_rows[tile] if keep else self.sketch(self.rows[tile]).joined()

    def between(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return queries @ rows.T

    def offsets(self, squares: np.ndarray) -> np.ndarray:
        """The queries' squares, less what underflow and an exact cosine's rounding can take."""
        rounding = self.unit * (self.rows.shape[1] + 8) * 2.0**-50 if self.cosine else 0
        return squares.astype(np.float64) - 1e-25 - rounding

    @cached_property
    def all_rows(self) -> np.ndarray:
        out = np.empty((len(self.rows), self.width + 2), np.float32)

        def fill(part: slice) -> None:
            out[part] = self.sketch(self.rows[part]).joined()

        map_threads(fill, blocks_of(self.rows))
        return out

    def sketch(self, rows: np.ndarray) -> Sketch:
        if self.axes and rows.dtype == self.rows.dtype == np.uint8 and not self.cosine:
            centre = self.centre.astype(np.uint8)
            vectors = self.axes.project_bytes(rows, centre, self.scale)
            squares = _squared_distances(rows, centre) * self.scale**2
            far = np.zeros(len(rows), bool)
        else:
            vectors, squares = self._centred(rows, self.centre, self.scale, np.float32)
            far = ~(squares < TOO_FAR)
            vectors[far], squares[far] = 0, 0
            if self.axes:
                vectors = vectors @ self.axes.matrix
        leftovers = np.zeros(len(rows))
        if self.axes:
            length = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
            least = np.maximum(length - self.drift * np.sqrt(squares), 0)
            leftovers = np.sqrt(np.maximum(squares - least**2, 0))
        squares = np.where(far, -TOO_FAR * 1e6, (1 - self.allowance) * squares)
        return Sketch(vectors, leftovers, squares)

    def _centred(
        self, rows: np.ndarray, centre: np.ndarray, scale: float, dtype: type
    ) -> tuple[np.ndarray, np.ndarray]:
        out: np.ndarray = np.empty(rows.shape, dtype)
        return out, _centre(np.ascontiguousarray(rows), self.cosine, centre, scale, out)


@kernel
def _squared_distances(rows: np.ndarray, centre: np.ndarray) -> np.ndarray:
    squares = np.empty(len(rows))
    for i in range(len(rows)):
        squares[i] = -minus_squared_differences(rows[i], centre)
    return squares


@kernel
def _centre(
    rows: np.ndarray, normalise: bool, centre: np.ndarray, scale: float, out: np.ndarray
) -> np.ndarray:
    """Write (row − centre) · scale, of unit rows if `normalise`; return the squared norms."""
    squares = np.empty(len(rows))
    for i in range(len(rows)):
        row, target, factor, total = rows[i], out[i], 1.0, 0.0
        if normalise:
            for j in range(len(row)):
                total += np.float64(row[j]) ** 2
            factor, total = 1 / np.sqrt(total) if total > 0 else 0.0, 0.0
        for j in range(len(row)):
            value = (row[j] * factor - centre[j]) * scale
            target[j] = value
            total += value * value
        squares[i] = total
    return squares
