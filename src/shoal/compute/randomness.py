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


def generator(seed: int, purpose: str, step: int = 0) -> np.random.Generator:
    """Random numbers that depend on these three alone, so that training can resume anywhere."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), step])


def sample(count: int, most: int, seed: int) -> np.ndarray:
    """At most `most` of range(count), drawn at random and sorted, so memory is read in order."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:most])


def turns_by_class(labels: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The rows in a random order and, for each of those, how many of its class come before it."""
    shuffled = rng.permutation(len(labels))
    by_class = np.argsort(labels[shuffled], kind="stable")
    in_order = labels[shuffled[by_class]]
    turns = np.empty(len(labels), np.intp)
    turns[by_class] = np.arange(len(labels)) - np.searchsorted(in_order, in_order)
    return shuffled, turns
