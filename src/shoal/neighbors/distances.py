"""Exact distances, compiled: in integers between `uint8` rows, and otherwise in float64."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from shoal.compute.compiled import inlined
from shoal.neighbors.bytesums import absolute_differences, dot, minus_squared_differences

L2, L1, COSINE = range(3)


def distance(a: np.ndarray, b: np.ndarray, metric: int) -> float:
    """Squared L2, L1 or cosine distance. Only compiled code can call this."""
    raise NotImplementedError


@overload(distance, strict=False, jit_options={"forceinline": True})
def _choose_by_type(a: Any, b: Any, metric: Any) -> Any:
    exact = _between_bytes if a.dtype == b.dtype == types.uint8 else _between_floats
    return lambda a, b, metric: exact(a, b, metric)


@inlined
def _between_floats(a: np.ndarray, b: np.ndarray, metric: int) -> float:
    total = 0.0
    if metric == L2:
        for j in range(len(a)):
            total += (np.float64(a[j]) - np.float64(b[j])) ** 2
    elif metric == L1:
        for j in range(len(a)):
            total += abs(np.float64(a[j]) - np.float64(b[j]))
    else:
        aa = bb = 0.0
        for j in range(len(a)):
            x, y = np.float64(a[j]), np.float64(b[j])
            total, aa, bb = total + x * y, aa + x * x, bb + y * y
        return _cosine(total, aa, bb)
    return total


@inlined
def _between_bytes(a: np.ndarray, b: np.ndarray, metric: int) -> float:
    if metric == L2:
        return float(-minus_squared_differences(a, b))
    if metric == L1:
        return float(absolute_differences(a, b))
    return _cosine(float(dot(a, b)), float(dot(a, a)), float(dot(b, b)))


@inlined
def _cosine(ab: float, aa: float, bb: float) -> float:
    """1 − cos. A zero row has no direction, and is at distance 1 from everything."""
    return max(1 - ab / np.sqrt(aa * bb), 0.0) if aa * bb > 0 else 1.0
