"""The directions of largest variance, exactly."""

import numpy as np

from shoal.compute.blocks import index_blocks
from shoal.compute.limits import single_threaded_blas
from shoal.compute.threads import sum_threads
from shoal.features.scaling import Scaler

SINGLE = float(np.finfo(np.float32).eps)


def exact_axes(
    X: np.ndarray, rows: np.ndarray, centre: Scaler, count: int, dtype: type, noise: float = 1e-14
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of squares (count,) along the leading axes (D, count) of X[rows].

    They are the eigenpairs of XᵀX, whose blocks are multiplied in `dtype`, or come from the smaller
    XXᵀ when there are few rows. An eigenvalue that rounding could explain is zero, as is its axis.
    """
    wide = len(rows) < X.shape[1]
    unit = 2.0 ** np.frexp(np.abs(X[rows[:: len(rows) // 16 + 1]] - centre.mean).max())[1]
    scaler = Scaler(centre.mean, centre.scale / unit)  # keeps products within float32's range

    def scatter(part: np.ndarray) -> np.ndarray:
        x = scaler.take(X, part, dtype)
        return x.T @ x

    if not wide:
        matrix = sum_threads(scatter, index_blocks(rows, X.shape[1]), np.zeros((X.shape[1],) * 2))
    with single_threaded_blas():
        if wide:
            x = scaler.take(X, rows, np.float64)
            matrix = x @ x.T
        squares, vectors = np.linalg.eigh(matrix)
        squares, vectors = squares[::-1][:count], vectors[:, ::-1][:, :count]
        floor = np.full(len(squares), noise * squares[0])
        if X.dtype in (
            np.float16,
            np.float32,
        ):  # rounded input varies a little, the more so far from 0
            offset = np.square(centre.mean / unit)
            floor += len(rows) * SINGLE**2 * (offset.max() if wide else offset @ vectors**2)
        if dtype is np.float32 and not wide:
            floor += 16 * SINGLE * np.diag(matrix) @ vectors**2
        squares, vectors = squares[squares > floor], vectors[:, squares > floor]
        found = x.T @ (vectors / np.sqrt(squares)) if wide else vectors
    sums, axes = np.zeros(count), np.zeros((X.shape[1], count))
    sums[: len(squares)], axes[:, : len(squares)] = squares * unit**2, found
    return sums, axes
