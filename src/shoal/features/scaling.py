"""Centring and scaling, applied to a few rows at a time so that pixels can stay `uint8`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shoal.compute.arrays import Array, namespace, on_host, to_device_of, to_numpy
from shoal.compute.blocks import row_blocks
from shoal.compute.compiled import kernel
from shoal.compute.devices import autocast, put
from shoal.compute.gather import gather, gather_halves
from shoal.compute.int8 import SEVEN_BITS, byte_product, encode
from shoal.compute.products import product
from shoal.compute.scaled_bytes import ScaledBytes
from shoal.compute.threads import map_threads
from shoal.data.rows import Rows
from shoal.data.units import is_table
from shoal.inputs.arrays import float_type

SCALINGS = ("auto", "global", "standard", "center", "none")


@dataclass(frozen=True, eq=False)
class Scaler:
    """x -> (x − mean) · scale, both (D,) and float64."""

    mean: Array
    scale: Array

    runs_alone = False

    @property
    def width(self) -> int:
        return len(self.mean)

    @classmethod
    def fit(
        cls,
        X: np.ndarray,
        rows: np.ndarray,
        scaling: str,
        weights: np.ndarray | None = None,
        cells: int = 1,
    ) -> Scaler:
        """Learn from X[rows]. `docs/reference.md` describes each kind of scaling.

        If a row is so many `cells` of the same features, all of them are scaled alike.
        """
        ones = np.ones(X.shape[1])
        if scaling == "none":
            return cls(0 * ones, ones)
        own_mean, own_variance = moments(X, rows, weights)
        mean = over_cells(np.mean, own_mean, cells)
        variance = over_cells(np.mean, own_variance + (own_mean - mean) ** 2, cells)
        if scaling == "center" or not variance.any():
            return cls(mean, ones)
        if scaling == "auto":
            scaling = usual_scaling(Rows.over(X).subset(rows))
        if scaling == "global":
            return cls(mean, ones / np.sqrt(variance.mean()))
        # A column that varies only by rounding is constant, and has nothing to teach.
        varies = np.sqrt(variance) > 1e-13 * np.abs(mean)
        return cls(mean, varies / np.sqrt(np.where(varies, variance, 1)))

    def apply(self, X: Array, rows: Array, out: Array) -> Array:
        """Write the scaled X[rows] to the first rows of `out`, and return those."""
        # A large offset is subtracted before anything is rounded to float32.
        precise = out.itemsize == 8 or (on_host(X) and float_type(X.dtype) is np.float64)
        mean, scale = (self.mean, self.scale) if precise else self._single
        return gather(X, rows, mean, scale, out)

    def lazily(self, X: np.ndarray, rows: np.ndarray) -> ScaledBytes:
        """The scaled X[rows], left in bytes. All columns must have one scale."""
        return ScaledBytes(X, rows, self._single[0], self.scale[0])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.take(x, np.arange(len(x)), float_type(x.dtype))

    def take(self, X: Array, rows: np.ndarray, dtype: Any = None) -> Array:
        """The scaled X[rows], in a new array, by default of float32."""
        xp = namespace(X)
        out = xp.empty((len(rows), X.shape[1]), dtype=dtype or xp.float32, device=X.device)
        return self.apply(X, to_device_of(X, rows), out)

    def on(self, device: str) -> Scaler:
        return self if device == "cpu" else Scaler(put(self.mean, device), put(self.scale, device))

    def placed(self, X: np.ndarray, device: str) -> tuple[Array, Scaler]:
        """X on `device`, and what is left to do to it there. float64 is scaled before it goes."""
        if device == "cpu" or float_type(X.dtype) is np.float32:
            return put(X, device), self.on(device)
        nothing = Scaler(np.zeros_like(self.mean), np.ones_like(self.scale))
        return put(self.take(X, np.arange(len(X))), device), nothing.on(device)

    @cached_property
    def _single(self) -> tuple[Array, Array]:
        xp = namespace(self.mean)
        return xp.astype(self.mean, xp.float32), xp.astype(self.scale, xp.float32)


@dataclass(frozen=True, eq=False)
class Projection:
    """x -> scaler(x) @ matrix. Host rows are worked on `device`, a block at a time."""

    scaler: Scaler
    matrix: Array
    device: str = "cpu"

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    def __call__(self, X: Array, rows: np.ndarray | None = None) -> Array:
        """For X[rows], or else for all of X."""
        if not on_host(X):  # a batch, on the device that `on` moved this to
            return product((X - self.scaler.mean) * self.scaler.scale, self.matrix)
        index = np.arange(len(X)) if rows is None else rows
        out = np.empty((len(index), self.matrix.shape[1]), self.matrix.dtype)
        (data, scaler), matrix = self.scaler.placed(X, self.device), put(self.matrix, self.device)

        def fill(part: slice) -> None:
            out[part] = to_numpy(scaler.take(data, index[part], matrix.dtype) @ matrix)

        with autocast(self.device, enabled=False):
            map_threads(fill, row_blocks(len(index), X.shape[1]), None if on_host(data) else 1)
        return out

    def on(self, device: str) -> Projection:
        """For batches that live on `device`."""
        return Projection(self.scaler.on(device), put(self.matrix, device))


@dataclass(frozen=True, eq=False)
class ByteProjection:
    """x -> (x − mean) @ (codes · steps), for `uint8` rows: a `Projection` with a rounded matrix."""

    codes: np.ndarray  # int8 (D, k)
    steps: np.ndarray  # (k,)
    of_mean: np.ndarray  # mean @ codes

    runs_alone = False

    @classmethod
    def of(cls, mean: np.ndarray, matrix: np.ndarray) -> ByteProjection:
        codes = np.empty(matrix.T.shape, np.int8)
        steps = encode(np.ascontiguousarray(matrix.T, np.float32), SEVEN_BITS, 0, codes, 0)
        return cls(np.ascontiguousarray(codes.T), steps, np.einsum("kd,d->k", codes, mean))

    @property
    def width(self) -> int:
        return len(self.steps)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.multiply(byte_product(x, self.codes) - self.of_mean, self.steps, dtype=np.float32)


def usual_scaling(rows: Rows) -> str:
    return "standard" if is_table(rows) else "global"


def over_cells(reduce: Callable[..., np.ndarray], columns: np.ndarray, cells: int) -> np.ndarray:
    """Give each column the mean, say, of the same feature in all the cells.  (D,) -> (D,)"""
    return np.tile(reduce(columns.reshape(cells, -1), axis=0), cells)


def moments(
    X: np.ndarray, rows: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of each column of X[rows].

    Sums are taken of differences from the first row, so an offset costs no precision and a
    constant column has a variance of exactly 0.
    """
    counts = np.ones(len(rows), np.uint8) if weights is None else weights
    origin = X[rows[counts.argmax()]].astype(np.float64)

    def sums(part: slice) -> np.ndarray:
        if X.dtype != np.float16:
            return _sums(X, rows[part], counts[part], origin)
        total = np.zeros((2, X.shape[1]))
        for some in row_blocks(part.stop - part.start, X.shape[1]):
            x = gather_halves(X, rows[part][some])
            total += _sums(x, np.arange(len(x)), counts[part][some], origin)
        return total

    parts = map_threads(sums, row_blocks(len(rows), X.shape[1] // 4 + 1))
    shift, square = sum(parts, np.zeros((2, X.shape[1]))) / counts.sum()
    return origin + shift, np.maximum(square - shift**2, 0)


@kernel
def _sums(X: np.ndarray, rows: np.ndarray, counts: np.ndarray, origin: np.ndarray) -> np.ndarray:
    sums = np.zeros((2, len(origin)))
    first, second = sums[0], sums[1]
    for i in range(len(rows)):
        row, count = X[rows[i]], counts[i]
        for j in range(len(row)):
            difference = row[j] - origin[j]
            first[j] += count * difference
            second[j] += count * difference * difference
    return sums
