"""The directions of largest variance, by subspace iteration."""

from collections.abc import Callable, Sequence

import numpy as np

from shoal.compute.arrays import Array, to_device_of, to_numpy
from shoal.compute.blocks import blocks, ceil_divide
from shoal.compute.limits import single_threaded_blas
from shoal.compute.products import product
from shoal.compute.scaled_bytes import ScaledBytes
from shoal.compute.threads import sum_threads

PIECES, LEAST_ROWS = 16, 256  # of a sample, for the threads


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis whose first j columns span the first j given, for each j."""
    from scipy.linalg import qr

    with single_threaded_blas():
        return qr(columns, mode="economic", check_finite=False)[0]


def iterate[Part](
    read: Callable[[Part], Array], parts: Sequence[Part], axes: np.ndarray
) -> np.ndarray:
    """One step toward the leading axes: orthonormalise XᵀX · axes.  (D, r) -> (D, r)

    X is the centred rows that `read` returns for the parts, which may be `ScaledBytes`.
    """

    def multiply(part: Part) -> np.ndarray:
        x = read(part)
        if isinstance(x, ScaledBytes):
            return product(x.mT, product(x, axes)).T
        return to_numpy((x @ to_device_of(x, axes)).T @ x)

    most = None if isinstance(read(parts[0]), np.ndarray | ScaledBytes) else 1
    return orthonormal(sum_threads(multiply, parts, np.zeros_like(axes.T), most).T)


def leading_axes(sample: Array, count: int, iterations: int, seed: int) -> np.ndarray:
    """`count` orthonormal columns near the span of a centred sample's leading axes.  (D, count)"""
    axes = np.random.default_rng(seed).standard_normal((sample.shape[1], count), np.float32)
    parts = blocks(len(sample), max(ceil_divide(len(sample), PIECES), LEAST_ROWS))
    for _ in range(iterations):
        axes = iterate(sample.__getitem__, parts, axes)
    return axes
