"""What a search needs of its rows, and of their scale."""

from typing import Protocol

import numpy as np

from shoal.compute.blocks import row_blocks

TINY = 1e-100  # a squared length below which the product of two might underflow


class Matrix(Protocol):
    """An array (N, D), or anything else that gives some of its rows as one, such as `Rows`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def size(self) -> int: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __len__(self) -> int: ...

    def __getitem__(self, which: slice | np.ndarray, /) -> np.ndarray: ...


def blocks_of(rows: Matrix, cached: bool = False) -> list[slice]:
    """`cached` blocks are small enough to stay in a core's cache for several passes."""
    return row_blocks(len(rows), rows.shape[1] * (8 if cached else 1))


def without_tiny_rows(rows: Matrix) -> Matrix:
    """For cosines: if some rows are tiny, a copy with each row scaled by a power of two.

    That changes no digit of any value, and no direction. float32 values are never so small.
    """
    if rows.dtype != np.float64 or not any(_has_tiny_row(rows[p]) for p in blocks_of(rows)):
        return rows
    values = rows[:]
    _, exponents = np.frexp(np.abs(values).max(axis=1, keepdims=True))
    return np.ldexp(values, -exponents)


def _has_tiny_row(block: np.ndarray) -> bool:
    return bool(block[np.einsum("ij,ij->i", block, block) < TINY].any())
