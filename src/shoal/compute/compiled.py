"""How shoal compiles its loops."""

from collections.abc import Callable
from typing import Any

from numba import njit

OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc"}}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop that runs without the GIL, and cache it on disk.

    Sums may be reordered, which lets them be vectorised. Every other floating-point rule holds.
    """
    try:
        return njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # a read-only install and a read-only home: there is nowhere to cache
        return njit(**OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A small function that kernels call. Inlining saves counting references to its arrays."""
    return njit(forceinline=True, **OPTIONS)(function)
