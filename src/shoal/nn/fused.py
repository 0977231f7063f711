"""Applying an update rule in place: as one compiled loop on NumPy, or to whole tensors."""

import inspect
import zlib
from collections.abc import Callable
from functools import cache

import numpy as np

from shoal.compute.arrays import Array, namespace, on_host
from shoal.compute.compiled import kernel
from shoal.compute.divide import THREAD_VALUES, divide_elements
from shoal.nn.updates import Formula, Hyperparameters, sqrt


def update(formula: Formula, w: Array, dw: Array, moments: list[Array], table: Array) -> Array:
    """Update a stack `w` and its `moments`, and return each model's ‖w‖² from before.

    `moments` holds as many of (m, v) as the rule keeps. Each of the M rows of `table` holds one
    model's `Hyperparameters`.
    """
    # A rule ignores the moments that it does not keep, so any array can stand in for them.
    m = moments[0] if len(moments) > 0 else w
    v = moments[1] if len(moments) > 1 else w
    if on_host(w):
        return _update_arrays(formula, [w, dw, m, v], len(moments), table)
    squares = namespace(w).linalg.vector_norm(w, axis=tuple(range(1, w.ndim))) ** 2
    for_each_model = (len(w), *[1] * (w.ndim - 1))
    h = Hyperparameters(*table.mT.reshape(-1, *for_each_model))
    for old, new in zip([w, *moments], formula(w, dw, m, v, h), strict=False):
        old[...] = new
    return squares


def _update_arrays(formula: Formula, arrays: list[Array], kept: int, table: Array) -> Array:
    if not arrays[0].flags.c_contiguous:
        arrays = [array.mT for array in arrays]
    w = arrays[0]
    # Cut along the longer side, as `product` does, so that each thread keeps its own weights.
    lines = w.shape[1] if w.ndim == 3 and w.shape[1] <= w.shape[2] else 1
    flat = [array.reshape(len(w), lines, -1) for array in arrays]
    loop, most = _compiled(formula, kept), w.size * (1 + kept) // THREAD_VALUES
    first, *others = divide_elements(
        lambda part: loop(*flat, table, part.start, part.stop), flat[0].shape[2], most
    )
    return sum(others, first)


@cache
def _compiled(formula: Formula, kept: int) -> Callable[..., np.ndarray]:
    """A rule as one loop, which reads and writes each number once."""
    _register(formula)

    def loop(w: Array, dw: Array, m: Array, v: Array, table: Array, start: int, stop: int) -> Array:
        squares = np.empty(len(w), w.dtype)
        for k in range(len(w)):
            row = table[k]
            h = Hyperparameters(row[0], row[1], row[2], row[3], row[4], row[5], row[6])
            total = w.dtype.type(0)
            for j in range(w.shape[1]):
                for i in range(np.uint64(start), np.uint64(stop)):  # unsigned: no test for < 0
                    at = k, j, i
                    total += w[at] * w[at]
                    w[at], new_m, new_v = formula(w[at], dw[at], m[at], v[at], h)
                    if kept >= 1:
                        m[at] = new_m
                    if kept >= 2:
                        v[at] = new_v
            squares[k] = total
        return squares

    # Numba's cache notices edits to this file only, so the name carries the rule's own text.
    loop.__qualname__ = f"{formula.__name__}_{zlib.crc32(inspect.getsource(formula).encode()):x}"
    return kernel(loop)


def _register(formula: Formula) -> None:
    """Let compiled code call `formula`, and the square root inside it."""
    from numba.extending import overload, register_jitable

    overload(sqrt)(lambda x: lambda x: np.sqrt(x))
    register_jitable(error_model="numpy")(formula)
