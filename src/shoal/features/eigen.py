"""The directions of largest variance, exactly."""

import numpy as np

from shoal.compute.blocks import index_blocks, row_blocks
from shoal.compute.limits import single_threaded_blas
from shoal.compute.threads import map_threads, sum_threads
from shoal.features.scaling import Scaler

SINGLE = float(np.finfo(np.float32).eps)


def exact_axes(
    X: np.ndarray, rows: np.ndarray, mean: np.ndarray, count: int, dtype: type, noise: float = 1e-14
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of squares (count,) along the leading axes (D, count) of X[rows] − mean.

    They are the eigenpairs of XᵀX, whose blocks are multiplied in `dtype`, or come from the smaller
    XXᵀ when there are few rows. An eigenvalue that rounding could explain is zero, as is its axis.
    """
    wide, some = len(rows) < X.shape[1], X[rows[:: len(rows) // 16 + 1]]
    reach = np.maximum(some.max(axis=0) - mean, mean - some.min(axis=0)).max()
    unit = 2.0 ** np.frexp(reach)[1]
    scaler = Scaler(mean, np.full(len(mean), 1 / unit))  # keeps products within float32's range
    matrix = _gram(X, rows, scaler) if wide else _scatter(X, rows, scaler, dtype)
    with single_threaded_blas():
        squares, vectors = np.linalg.eigh(matrix)
        squares, vectors = squares[::-1][:count], vectors[:, ::-1][:, :count]
        floor = np.full(len(squares), noise * squares[0])
        # Rounded input varies a little, the more so far from 0.
        if X.dtype in (np.float16, np.float32):
            offset = np.square(mean / unit)
            floor += len(rows) * SINGLE**2 * (offset.max() if wide else offset @ vectors**2)
        if dtype is np.float32 and not wide:
            floor += 16 * SINGLE * np.diag(matrix) @ vectors**2
    squares, vectors = squares[squares > floor], vectors[:, squares > floor]
    sums, found = np.zeros(count), np.zeros((len(matrix), count))
    sums[: len(squares)] = squares * unit**2
    found[:, : len(squares)] = vectors / np.sqrt(squares) if wide else vectors
    return sums, _combined(X, rows, scaler, found, dtype) if wide else found


def _scatter(X: np.ndarray, rows: np.ndarray, scaler: Scaler, dtype: type) -> np.ndarray:
    """xᵀx of the scaled rows.  (D, D)"""

    def term(part: np.ndarray) -> np.ndarray:
        x = scaler.take(X, part, dtype)
        return x.T @ x

    return sum_threads(term, index_blocks(rows, X.shape[1]), np.zeros((X.shape[1],) * 2))


def _gram(X: np.ndarray, rows: np.ndarray, scaler: Scaler) -> np.ndarray:
    """x xᵀ of the scaled rows.  (N, N)"""

    def term(part: slice) -> np.ndarray:
        x = _columns(X, rows, scaler, part)
        return x @ x.T

    return sum_threads(term, row_blocks(X.shape[1], len(rows)), np.zeros((len(rows),) * 2))


def _combined(
    X: np.ndarray, rows: np.ndarray, scaler: Scaler, shares: np.ndarray, dtype: type
) -> np.ndarray:
    """xᵀ · shares, stored axis by axis.  (N, k) -> (D, k)"""
    out: np.ndarray = np.empty((shares.shape[1], X.shape[1]), dtype)

    def fill(part: slice) -> None:
        out[:, part] = shares.T @ _columns(X, rows, scaler, part)

    map_threads(fill, row_blocks(X.shape[1], len(rows)))
    return out.T


def _columns(X: np.ndarray, rows: np.ndarray, scaler: Scaler, part: slice) -> np.ndarray:
    """A few columns of the scaled rows, in float64. All at once could fill the memory."""
    x = X[rows, part] - scaler.mean[part]
    x *= scaler.scale[part]
    return x
