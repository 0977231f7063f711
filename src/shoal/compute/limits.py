"""How many threads shoal and BLAS may use.

OpenBLAS has one limit for the whole process; MKL, Accelerate, and OpenBLAS built on OpenMP, have
one for each thread. Blocks in several threads may overlap and end in any order, so each open block
is listed with the values that it found, and hands them on if it ends before a later one.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy  # noqa: F401  (loads the BLAS that the controller must find)
from threadpoolctl import OpenBLASController, ThreadpoolController

from shoal.compute.accelerate import find_accelerate


@dataclass(eq=False)
class _Limit:
    count: int
    blas_only: bool  # whether shoal's own threads are exempt
    thread: int = field(default_factory=threading.get_ident)
    found: dict[Any, int] = field(default_factory=dict)  # each BLAS's limit before this one


_lock = threading.RLock()
_open: list[_Limit] = []  # the earliest first
_libraries: dict[str, Any] = {}  # by path


def limit_threads(count: int | None = None) -> AbstractContextManager[None]:
    """Use at most `count` threads inside the block; with None, at most the usable cores.

    The limit holds for the whole process. Blocks that overlap share the lowest.
    """
    if count is not None and count < 1:
        raise ValueError(f"threads={count}; use 1 or more")
    return _limited(_Limit(count or usable_cores(), blas_only=False))


def single_threaded_blas() -> AbstractContextManager[None]:
    """BLAS rounds differently on more threads, so shoal's own threads take the place of its."""
    thread, libraries = threading.get_ident(), _loaded_blas()
    for limit in tuple(_open):
        if limit.thread == thread and limit.blas_only and len(limit.found) == len(libraries):
            return nullcontext()  # an enclosing block has seen to it
    return _limited(_Limit(1, blas_only=True))


def allowed_threads() -> int:
    """The least of the usable cores, any `limit_threads`, and the limit that others gave BLAS."""
    counts = [usable_cores()]
    with _lock:
        counts += [limit.count for limit in _open if not limit.blas_only]
        for library in _loaded_blas():
            ours = [limit for limit in _limits_on(library, _open) if limit.blas_only]
            counts.append(ours[0].found[library] if ours else library.num_threads)
    return min(counts)


@cache
def usable_cores() -> int:
    from joblib import cpu_count  # unlike os.cpu_count, it heeds affinity and a container's quota

    return cpu_count()


@contextmanager
def _limited(limit: _Limit) -> Iterator[None]:
    with _lock:
        limit.found = {library: library.num_threads for library in _loaded_blas()}
        _open.append(limit)
        for library, found in limit.found.items():
            _set(library, min(found, limit.count))
    try:
        yield
    finally:
        with _lock:
            _close(limit)


def _close(limit: _Limit) -> None:
    position = _open.index(limit)
    del _open[position]
    for library, count in limit.found.items():
        for later in _limits_on(library, _open[position:]):
            later.found[library] = count
            count = min(count, later.count)
        _set(library, count)


def _limits_on(library: Any, limits: list[_Limit]) -> list[_Limit]:
    """Those that bind `library` in this thread."""
    limits = [limit for limit in limits if library in limit.found]
    on_openmp = getattr(library, "threading_layer", "") == "openmp"
    if on_openmp or library.internal_api in ("mkl", "accelerate"):
        return [limit for limit in limits if limit.thread == threading.get_ident()]
    return limits


def _set(library: Any, count: int) -> None:
    if library.num_threads != count:
        # threadpoolctl heeds only the first thread that sets OpenBLAS's limit, until it is cleared.
        OpenBLASController.clear_controlling_thread(force=True)
        library.set_num_threads(count)
        OpenBLASController.clear_controlling_thread(force=True)


def _loaded_blas() -> list[Any]:
    return _find_blas(with_scipy="scipy.linalg" in sys.modules)  # SciPy brings its own


@cache
def _find_blas(with_scipy: bool) -> list[Any]:
    known = ThreadpoolController().select(user_api="blas").lib_controllers
    for library in (*known, *find_accelerate()):
        _libraries.setdefault(library.filepath, library)
    return list(_libraries.values())


def _after_fork() -> None:
    """Only the forking thread lives on, so nothing else would ever end the others' limits."""
    for limit in [limit for limit in _open if limit.thread != threading.get_ident()]:
        _close(limit)
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork
    )
