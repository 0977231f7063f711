"""The one way in which shoal compiles a loop."""

from collections.abc import Callable
from typing import Any

from numba import njit


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a loop that runs without the GIL, and cache it on disk.

    Sums may be reordered, which lets them be vectorised. Every other floating-point rule holds.
    """
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc"}}
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # a read-only install and a read-only home: there is nowhere to cache
        return njit(**options)(function)
