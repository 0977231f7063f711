"""Exact distances, compiled: in integers between `uint8` rows, and otherwise in float64."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from shoal.compute.compiled import inlined
from shoal.neighbors.bytesums import absolute_differences, dot, minus_squared_differences

L2, L1, COSINE = range(3)
QUICK_FROM = 128  # values in a row, from which a first look in float32 pays
SAFE_FROM, SAFE_BELOW = 1e-25, 1e35  # float32 sums that neither underflow nor overflow has touched


def distance(a: np.ndarray, b: np.ndarray, metric: int) -> float:
    """Squared L2, L1 or cosine distance. Only compiled code can call this."""
    raise NotImplementedError


@overload(distance, strict=False, jit_options={"forceinline": True})
def _choose_by_type(a: Any, b: Any, metric: Any) -> Any:
    exact = _between_bytes if a.dtype == b.dtype == types.uint8 else _between_floats
    return lambda a, b, metric: exact(a, b, metric)


def surely_beyond(a: np.ndarray, b: np.ndarray, metric: int, limit: float) -> bool:
    """Whether a quick look shows that the distance exceeds `limit`. For compiled code too."""
    raise NotImplementedError


@overload(surely_beyond, strict=False, jit_options={"forceinline": True})
def _only_for_float32(a: Any, b: Any, metric: Any, limit: Any) -> Any:
    if a.dtype == b.dtype == types.float32:
        return lambda a, b, metric, limit: (
            len(a) >= QUICK_FROM and limit < np.inf and _at_least(a, b, metric) > limit
        )
    return lambda a, b, metric, limit: False


@inlined
def _at_least(a: np.ndarray, b: np.ndarray, metric: int) -> float:
    """The distance in float32, four times as fast, less the most that rounding can have added."""
    error, total = (len(a) + 4) * 2.0**-22, np.float32(0)
    if metric == L2:
        for j in range(len(a)):
            total += (a[j] - b[j]) * (a[j] - b[j])
    elif metric == L1:
        for j in range(len(a)):
            total += abs(a[j] - b[j])
    else:
        aa = bb = np.float32(0)
        for j in range(len(a)):
            total, aa, bb = total + a[j] * b[j], aa + a[j] * a[j], bb + b[j] * b[j]
        if not (SAFE_FROM < aa < SAFE_BELOW and SAFE_FROM < bb < SAFE_BELOW):
            return 0.0
        return _cosine(np.float64(total), np.float64(aa), np.float64(bb)) - error
    return np.float64(total) * (1 - error) if SAFE_FROM < total < SAFE_BELOW else 0.0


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
