"""A 64-bit number for each row, which depends on its values and not on their type.

Model files store these, and they decide each row's side of a split, so the formula must stay.
"""

import hashlib
from collections.abc import Iterable

import numpy as np

from shoal.compute.compiled import kernel


def value_digests(X: np.ndarray) -> np.ndarray:
    """Equal for rows that are equal as float32, or as float64 where that loses whole numbers."""
    factors = mixed(np.arange(1, X.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    return mixed(_weighted_sums(X, factors))


def byte_digests(items: Iterable[bytes | memoryview]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.sha256(item).digest()[:8] for item in items), "<u8")


def text_digests(values: Iterable[object]) -> np.ndarray:
    """For groups: these take the same memory however long the names are."""
    return byte_digests(str(value).encode("utf-8", "backslashreplace") for value in values)


def mixed(x: np.ndarray) -> np.ndarray:
    """Scramble uint64s so that close ones end far apart, with SplitMix64's constants."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x ^ (x >> np.uint64(31))


@kernel
def _weighted_sums(X: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Σ bits(x) · factor over each row, modulo 2⁶⁴."""
    sums = np.empty(len(X), np.uint64)
    for i in range(len(X)):
        row, total = X[i], np.uint64(0)
        for j in range(len(row)):
            single = np.float32(row[j])
            bits = np.uint64(np.float32(single).view(np.uint32) if single != 0 else np.uint32(0))
            if abs(single) >= 2**24:
                bits = np.float64(row[j]).view(np.uint64)
                bits ^= bits >> np.uint64(32)
            total += (bits ^ (bits >> np.uint64(16))) * factors[j]
        sums[i] = total
    return sums
