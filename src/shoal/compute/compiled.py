"""How shoal compiles its loops. Numba is slow to import, so it loads when the first one runs."""

import os
import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc"}}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A loop that is compiled at its first call, runs without the GIL, and is cached on disk.

    Sums may be reordered, which lets them be vectorised. Every other floating-point rule holds.
    """
    return _compiled_at_first_call(function, OPTIONS)


def kernel_without_allocation(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `kernel` that makes no array, and so need not count references to the rows that it views.

    In a loop with many branches Numba cannot drop those counts, which then cost more than the work.
    """
    return _compiled_at_first_call(function, OPTIONS | {"_nrt": False})


def _compiled_at_first_call(
    function: Callable[..., Any], options: dict[str, Any]
) -> Callable[..., Any]:
    @cache
    def compiled() -> Callable[..., Any]:
        try:
            return _numba().njit(cache=True, **options)(function)
        except RuntimeError:  # a read-only install and a read-only home: there is nowhere to cache
            return _numba().njit(**options)(function)

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled()(*arguments)

    return call


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A small function that kernels call. Inlining saves counting references to its arrays.

    Defining one loads Numba.
    """
    return _numba().njit(forceinline=True, **OPTIONS)(function)


def numba_is_loaded() -> bool:
    return "numba" in sys.modules


@cache
def _numba() -> Any:
    import numba
    from numba.core.compiler_lock import global_compiler_lock as lock

    if hasattr(os, "register_at_fork"):  # or a child could inherit it held by another thread
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
    return numba
