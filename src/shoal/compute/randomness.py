"""Where random numbers come from."""

import zlib
from numbers import Integral
from typing import Any

import numpy as np


def seed_from(random_state: Any) -> int:
    """As in scikit-learn: None draws from NumPy's global state, and a generator from itself."""
    if isinstance(random_state, Integral):
        return int(random_state)
    source = np.random if random_state is None else random_state
    return int.from_bytes(source.bytes(4), "little")


def generator(seed: int, purpose: str, step: int = 0) -> "np.random.Generator":
    """Random numbers that depend on these three alone, so that training can resume anywhere."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), step])


def sample(count: int, most: int, seed: int) -> np.ndarray:
    """At most `most` of range(count), drawn at random and sorted, so memory is read in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])
