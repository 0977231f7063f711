"""Centring and scaling, applied to a few rows at a time so that pixels can stay `uint8`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shoal.compiled import kernel
from shoal.nn.backend import gather
from shoal.threads import blocks, map_threads, run_threads

SCALINGS = ("auto", "global", "standard", "center", "none")
BLOCK_VALUES = 2**21  # numbers that a thread converts at a time


@dataclass(frozen=True)
class Scaler:
    """x -> (x − mean) · scale, both (D,) and float64."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, X: np.ndarray, rows: np.ndarray, scaling: str) -> "Scaler":
        """Learn from X[rows]. `docs/reference.md` describes each kind of scaling."""
        ones = np.ones(X.shape[1])
        if scaling == "none":
            return cls(0 * ones, ones)
        mean, variance = moments(X, rows)
        if scaling == "center" or not variance.any():
            return cls(mean, ones)
        if scaling == "auto":
            scaling = "global" if _share_units(X, variance) else "standard"
        if scaling == "global":
            return cls(mean, ones / np.sqrt(variance.mean()))
        # A column that varies only by rounding is constant, and has nothing to teach.
        varies = np.sqrt(variance) > 1e-13 * np.abs(mean)
        return cls(mean, varies / np.sqrt(np.where(varies, variance, 1)))

    def apply(self, X: np.ndarray, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Write the scaled X[rows] to the first rows of `out`, and return those."""
        # A large offset is subtracted before anything is rounded to float32.
        precise = np.float64 in (X.dtype, out.dtype)
        mean, scale = (self.mean, self.scale) if precise else self._single
        return gather(X, rows, mean, scale, out)

    def __call__(self, X: np.ndarray, rows: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        """The scaled X[rows], in a new array."""
        return self.apply(X, rows, np.empty((len(rows), X.shape[1]), dtype))

    @cached_property
    def _single(self) -> tuple[np.ndarray, np.ndarray]:
        return self.mean.astype(np.float32), self.scale.astype(np.float32)


@dataclass(frozen=True)
class Projection:
    """x -> scaler(x) @ matrix, a block of rows at a time."""

    scaler: Scaler
    matrix: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        out = np.empty((len(X), self.matrix.shape[1]), self.matrix.dtype)

        def fill(rows: np.ndarray) -> None:
            x = self.scaler(X, rows, self.matrix.dtype.type)
            np.matmul(x, self.matrix, out=out[rows[0] : rows[-1] + 1])

        run_threads(fill, row_blocks(np.arange(len(X)), X.shape[1]))
        return out


def _share_units(X: np.ndarray, variance: np.ndarray) -> bool:
    """Whether the columns look like pixels or an embedding: many, and none dwarfing the rest."""
    if X.dtype == np.uint8:
        return len(variance) >= 48
    return len(variance) >= 48 and variance.max() < 25 * np.median(variance)


def row_blocks(rows: np.ndarray, width: int) -> list[np.ndarray]:
    """Cut `rows` into pieces that are small enough to convert and large enough to multiply."""
    return [rows[block] for block in blocks(len(rows), max(BLOCK_VALUES // width, 64))]


def moments(X: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each column of X[rows].

    Sums are taken of differences from the first row, so an offset costs no precision and a
    constant column has a variance of exactly 0.
    """
    origin = X[rows[0]].astype(np.float64)
    parts = map_threads(lambda part: _sums(X, part, origin), row_blocks(rows, X.shape[1] // 4 + 1))
    shift, square = sum(parts, np.zeros((2, X.shape[1]))) / len(rows)
    return origin + shift, np.maximum(square - shift**2, 0)


@kernel
def _sums(X: np.ndarray, rows: np.ndarray, origin: np.ndarray) -> np.ndarray:
    sums = np.zeros((2, len(origin)))
    first, second = sums[0], sums[1]
    for i in rows:
        row = X[i]
        for j in range(len(row)):
            difference = row[j] - origin[j]
            first[j] += difference
            second[j] += difference * difference
    return sums
