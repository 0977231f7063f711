"""Lower bounds on L2 and cosine distances, from one matrix product.

‖q − x‖² = ‖q‖² + ‖x‖² − 2 q·x. Split each vector into its projection z on a few orthonormal axes
and a leftover of length ρ; then q·x <= z_q·z_x + ρ_q ρ_x, a product of short vectors. Cosine
distance is half the squared distance between unit vectors. `docs/exact-search.md` derives the
allowance for rounding.
"""

import numpy as np

from shoal.compute.compiled import kernel
from shoal.compute.randomness import sample
from shoal.compute.subspace import leading_axes, orthonormal
from shoal.compute.threads import map_threads
from shoal.neighbors.matrix import Matrix, blocks_of

AXES = 126  # with the leftover and the norm, 128 columns
AXES_ROWS = 2048  # from which the axes are found
TOO_FAR = 1e30  # beyond this squared norm, float32 products might overflow


def gamma(n: int) -> float:
    """The largest relative error of a sum of n float32 products."""
    return n * 2.0**-24 / (1 - n * 2.0**-24)


class EuclideanBound:
    """Bounds the distances to `rows`; with `axes` (D, r), by way of their projections."""

    def __init__(self, rows: Matrix, cosine: bool, axes: np.ndarray | None = None) -> None:
        self.rows, self.cosine, self.axes = rows, cosine, axes
        width = rows.shape[1]
        # Any centre and any power of two keep the bound valid; typical ones keep it tight.
        few, _ = self._centred(rows[:: len(rows) // 128 + 1], np.zeros(width), 1.0, np.float64)
        self.centre = few[:, :width].mean(axis=0)
        exponent = np.frexp(np.abs(few[:, :width] - self.centre).max())[1]
        self.scale = 2.0 ** -np.clip(exponent, -200, 200)
        self.unit = self.scale**2 * (2 if cosine else 1)
        if axes is None:
            self.allowance = 2 * gamma(width + 8)
            self.tile_rows = min(max(2**21 // width, 64), 2048)
        else:
            self.drift = np.sqrt(axes.shape[1]) * gamma(width + 1)
            self.allowance = 2 * gamma(axes.shape[1] + 9) + 2 * self.drift + self.drift**2
            self.tile_rows = 4096
            self._kept = self.sketches()

    def prepare(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The queries' side of the product, and their offsets."""
        sketch = self._sketch(queries)
        # The constants cover underflow, and the rounding of the exact cosine itself.
        offsets = sketch[:, -1].astype(np.float64) - 1e-30
        if self.cosine:
            offsets -= self.unit * (queries.shape[1] + 8) * 2.0**-50
        sketch[:, -1] = -0.5
        return -2 * sketch, offsets

    def fill(self, sketch: np.ndarray, tile: slice, out: np.ndarray) -> None:
        """Write the bounds between prepared queries and rows[tile]."""
        rows = self._sketch(self.rows[tile]) if self.axes is None else self._kept[tile]
        np.matmul(sketch, rows.T, out=out)

    def sketches(self) -> np.ndarray:
        """Every row's side of the product. Unprojected, it is too large for `fill` to keep."""
        out = np.empty((len(self.rows), self._sketch(self.rows[:1]).shape[1]), np.float32)

        def fill(part: slice) -> None:
            out[part] = self._sketch(self.rows[part])

        map_threads(fill, blocks_of(self.rows))
        return out

    def leading_axes(self) -> np.ndarray:
        """Those of a sample of the rows, for a projected bound.  (D, AXES)"""
        some = sample(len(self.rows), min(AXES_ROWS, len(self.rows) // 4), seed=0)
        axes = leading_axes(self._sketch(self.rows[some])[:, :-1], AXES, iterations=2, seed=0)
        return orthonormal(axes.astype(np.float64)).astype(np.float32)

    def _sketch(self, rows: np.ndarray) -> np.ndarray:
        """[x, (1 − allowance) ‖x‖²] or [z, ρ, (1 − allowance) ‖x‖²] for each centred row x."""
        sketch, squares = self._centred(rows, self.centre, self.scale, np.float32)
        far = ~(squares < TOO_FAR)
        sketch[far], squares[far] = 0, 0
        if self.axes is not None:
            z = sketch[:, :-1] @ self.axes
            length = np.sqrt(np.einsum("ij,ij->i", z, z, dtype=np.float64))
            least = np.maximum(length - self.drift * np.sqrt(squares), 0)
            sketch = np.empty((len(z), z.shape[1] + 2), np.float32)
            sketch[:, :-2], sketch[:, -2] = z, np.sqrt(np.maximum(squares - least**2, 0))
        sketch[:, -1] = np.where(far, -TOO_FAR * 1e6, (1 - self.allowance) * squares)
        return sketch

    def _centred(
        self, rows: np.ndarray, centre: np.ndarray, scale: float, dtype: type
    ) -> tuple[np.ndarray, np.ndarray]:
        out = np.empty((len(rows), rows.shape[1] + 1), dtype)
        return out, _centre(np.ascontiguousarray(rows), self.cosine, centre, scale, out)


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
