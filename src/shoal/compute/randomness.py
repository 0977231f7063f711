"""Where random numbers come from."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, step: int = 0) -> "np.random.Generator":
    """Random numbers that depend on these three alone, so that training can resume anywhere."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), step])


def sample(count: int, most: int, seed: int) -> np.ndarray:
    """At most `most` of range(count), drawn at random and sorted, so memory is read in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])
