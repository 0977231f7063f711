"""Cutting rows into blocks. The cuts never depend on the number of threads."""

import numpy as np

BLOCK_VALUES = 2**21  # numbers that a thread converts at a time


def blocks(count: int, size: int) -> list[slice]:
    """Cut range(count) into nearly equal slices of at most `size` (and at least one) items."""
    parts = ceil_divide(count, max(size, 1))
    return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


def row_blocks(count: int, width: int) -> list[slice]:
    """Blocks of rows of `width` values: small enough to convert, and large enough to multiply."""
    return blocks(count, min(max(BLOCK_VALUES // width, 64), 2**14))


def ceil_divide(a: int, b: int) -> int:
    return (a + b - 1) // b


def index_blocks(index: np.ndarray, width: int) -> list[np.ndarray]:
    """`row_blocks` of some row numbers."""
    return [index[part] for part in row_blocks(len(index), width)]
