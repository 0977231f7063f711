"""Principal component analysis, with whitening of any strength."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from shoal.checks import MisfitError
from shoal.compute.blocks import index_blocks
from shoal.compute.devices import autocast, resident
from shoal.compute.int8 import MOST_TERMS, SEVEN_BITS, bytes_are_faster
from shoal.compute.limits import single_threaded_blas
from shoal.compute.randomness import sample
from shoal.compute.subspace import iterate, leading_axes
from shoal.data.rows import Rows
from shoal.features.eigen import exact_axes
from shoal.features.scaling import ByteProjection, Projection, Scaler, moments
from shoal.inputs.arrays import float_type

SPARE_AXES = 32  # carried along in the iteration, so that the wanted ones settle sooner
SAMPLE_ROWS = 3000
SMALL = 1.5e10  # multiplications that the exact solution may take in any case
MOST_NOISE = 0.01  # that rounding an axis may add, as a share of the variance along it


@dataclass(frozen=True, eq=False)
class FittedPCA:
    """x -> (x − mean) · componentsᵀ · variance^(−whiten / 2)"""

    mean: np.ndarray  # (D,)
    components: np.ndarray  # (k, D)
    variance: np.ndarray  # (k,) along each
    variance_ratio: np.ndarray  # (k,) as shares of the whole
    whiten: float = 0.0
    device: str = "cpu"

    @property
    def width(self) -> int:
        return len(self.components)

    @property
    def runs_alone(self) -> bool:
        return self.device != "cpu"

    def __call__(self, x: np.ndarray) -> np.ndarray:
        projection = self.projection(float_type(x.dtype))
        return projection(x) if self.runs_alone else projection.scaler(x) @ projection.matrix

    def projection(self, dtype: type = np.float32) -> Projection:
        return self._double if dtype is np.float64 else self._single

    def rounded(self) -> ByteProjection | None:
        """For `uint8` training rows, if that is faster and the smallest axes can bear it."""
        if self.device != "cpu" or not _bytes_pay(len(self.mean)):
            return None
        # An axis's rounding errors, of variance step² / 12, let in that share of all the variance.
        steps = np.abs(self.components).max(axis=1) / SEVEN_BITS
        if (steps**2 / 12 > MOST_NOISE * self.variance_ratio).any():
            return None
        return ByteProjection.of(self.mean, self.projection().matrix)

    def inverse(self, z: np.ndarray) -> np.ndarray:
        """The nearest rows that the axes can express.  (N, k) -> (N, D)"""
        return (z * self.variance ** (self.whiten / 2)) @ self.components + self.mean

    def truncated(self, count: int) -> Self:
        """With only the first axes."""
        return replace(
            self,
            components=self.components[:count],
            variance=self.variance[:count],
            variance_ratio=self.variance_ratio[:count],
        )

    @property
    def gains(self) -> np.ndarray:
        return np.where(self.variance > 0, self.variance, 1) ** (-self.whiten / 2)

    @cached_property
    def _double(self) -> Projection:
        return Projection(_centring(self.mean), self.components.T * self.gains, self.device)

    @cached_property
    def _single(self) -> Projection:
        matrix = np.empty_like(self.components.T, np.float32)
        np.multiply(self.components.T, self.gains, out=matrix)
        return Projection(_centring(self.mean), matrix, self.device)


def check_components(count: int, width: int) -> None:
    if count > width:
        raise MisfitError(
            f"n_components={count}, but the data has n_features={width}; use 1 to {width}"
        )


def learn_pca(
    rows: Rows, count: int | None, whiten: float, solver: str, device: str, seed: int, rounds: bool
) -> tuple[FittedPCA, np.ndarray | None]:
    """Find the axes. The projected rows are returned too, if they come as a by-product.

    With `rounds`, the pass of the iteration over all rows may take its products in 8 bits.
    """
    rows = rows.decoded()
    X, index, width = rows.source, np.concatenate(rows.views), rows.shape[1]
    count = count or min(len(index), width)
    check_components(count, width)
    sampled = solver == "sampled" and len(index) > _sample_size(count)
    if sampled:
        index = index[sample(len(index), _sample_size(count), seed)]
    mean, variance = moments(X, index)

    n, projected = len(index), None
    long, side = max(n, width), min(n, width)
    exact_cost = side**2 * (long + 20 * side)
    iterated_cost = 6 * (n + SAMPLE_ROWS) * width * (count + SPARE_AXES)
    too_narrow_to_iterate = side < 2 * (count + SPARE_AXES)
    if solver == "exact" or exact_cost < max(SMALL, iterated_cost) or too_narrow_to_iterate:
        dtype = np.float64 if solver == "exact" or n * width < 2**16 else float_type(X.dtype)
        squares, axes = exact_axes(X, index, mean, count, dtype)
    else:
        # The unit keeps products within float32's range.
        scaler = Scaler(mean, np.full(width, 1 / (np.sqrt(variance.mean()) or 1.0)))
        in_bytes = rounds and X.dtype == np.uint8 and device == "cpu" and _bytes_pay(width)
        with resident(), autocast(device, enabled=False):
            squares, axes, projected = _iterated(X, index, scaler, count, device, seed, in_bytes)

    components = np.ascontiguousarray(axes.T)
    signs = np.sign([axis[np.abs(axis).argmax()] for axis in components])
    components *= signs[:, None]
    shares = squares / (n * variance.sum() or 1)
    pca = FittedPCA(mean, components, squares / max(n - 1, 1), shares, whiten, device)
    if projected is None or sampled:
        return pca, None
    return pca, np.multiply(projected, signs * pca.gains, dtype=float_type(X.dtype))


def _iterated(
    X: np.ndarray,
    index: np.ndarray,
    scaler: Scaler,
    count: int,
    device: str,
    seed: int,
    in_bytes: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Iterate on a sample, then once on all rows, then solve exactly within the subspace."""
    unit = 1 / scaler.scale[0]
    data, placed = scaler.placed(X, device)
    some = placed.take(data, index[sample(len(index), _sample_size(count), seed)])
    basis = leading_axes(some, count + SPARE_AXES, 2, seed)
    read = placed.lazily if in_bytes else placed.take
    basis = iterate(lambda part: read(data, part), index_blocks(index, X.shape[1]), basis)
    short = Projection(scaler, basis, device)(X, index)
    zeros = np.zeros(short.shape[1])
    squares, turn = exact_axes(short, np.arange(len(short)), zeros, count, np.float64, 1e-11)
    projected = Projection(_centring(zeros), (turn * unit).astype(np.float32))(short)
    with single_threaded_blas():
        return squares * unit**2, basis @ turn, projected


def _bytes_pay(width: int) -> bool:
    return bytes_are_faster() and width <= MOST_TERMS


def _sample_size(count: int) -> int:
    return max(SAMPLE_ROWS, 12 * count)


def _centring(mean: np.ndarray) -> Scaler:
    return Scaler(mean, np.ones_like(mean))
