"""The product of two float32 matrices, with both rounded to bytes first.

Each row of the left factor, and each column of the right one, is rounded to whole steps of its own.
So the sums are exact, and a model's result does not depend on its stack or on the threads.
"""

import numpy as np

from shoal.compute.compiled import kernel
from shoal.compute.divide import THREAD_PRODUCTS, divide_elements
from shoal.compute.int8 import (
    EIGHT_BITS,
    MOST_TERMS,
    SEVEN_BITS,
    ZERO,
    byte_product,
    encode,
    encode_columns,
    transposed,
)

SHORTEST_SIDE, FEWEST_PRODUCTS = 96, 2**23  # below these, rounding costs more than it saves


def rounding_pays(height: int, inner: int, width: int) -> bool:
    large = min(height, inner, width) >= SHORTEST_SIDE and height * inner * width >= FEWEST_PRODUCTS
    return large and inner <= MOST_TERMS


def rounded_matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """About a @ b.  ([M,] N, D), ([M,] D, H) -> ([M,] N, H)"""
    if a.ndim == 3:
        each = [rounded_matmul(*pair) for pair in zip(a, b, strict=True)]
        return each[0][None] if len(each) == 1 else np.stack(each)
    left, row_steps = _coded_rows(a, SEVEN_BITS, ZERO)
    right, column_steps = _coded_rows(b.T, EIGHT_BITS, 0)
    left, right = _row_by_row(left), _row_by_row(right.T).view(np.int8)
    out = np.empty((len(a), b.shape[1]), np.float32)

    def fill(rows: slice) -> None:
        _scale(byte_product(left[rows], right, ZERO), row_steps[rows], column_steps, out[rows])

    divide_elements(fill, len(a), a.size * b.shape[1] // (4 * THREAD_PRODUCTS))
    return out


def _coded_rows(a: np.ndarray, largest: int, zero: int) -> tuple[np.ndarray, np.ndarray]:
    """The codes, in the same order in memory as `a`, and each row's step."""
    if a.flags.c_contiguous:
        codes = np.empty(a.shape, np.uint8)
        return codes, encode(a, largest, zero, codes, 0)
    codes = np.empty(a.T.shape, np.uint8)
    return codes.T, encode_columns(np.ascontiguousarray(a.T), largest, zero, codes)


def _row_by_row(codes: np.ndarray) -> np.ndarray:
    return codes if codes.flags.c_contiguous else transposed(codes.T)


@kernel
def _scale(sums: np.ndarray, of_rows: np.ndarray, of_columns: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(sums)):
        source, target, step = sums[i], out[i], of_rows[i]
        for j in range(len(source)):
            target[j] = np.float32(source[j]) * step * of_columns[j]
