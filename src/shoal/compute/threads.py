"""How many threads shoal uses, and how it shares them with BLAS."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS of NumPy and of SciPy, for the controller to find)
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_VALUES = 2**21  # numbers that a thread converts at a time

_crew = threading.local()
_lock = threading.Lock()
_limits: list[int] = []  # one entry for each open `limit_threads` block, in any thread
_original: list[int] = []  # what each BLAS had before the first of them


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _cores() -> int:
    return cpu_count()  # unlike os.cpu_count, this heeds affinity and a container's quota


def thread_count() -> int:
    """The least of the usable cores, BLAS's own limit and any `limit_threads` in force."""
    return min([_cores(), *_limits, *(library.num_threads for library in _blas())])


@contextmanager
def limit_threads(count: int | None = None) -> Iterator[None]:
    """Use at most `count` threads inside the block; with None, at most the usable cores.

    BLAS has one limit for the whole process, so blocks that overlap in several threads share the
    lowest, and the last to end restores the original.
    """
    if count is not None and count < 1:
        raise ValueError(f"threads={count}; use 1 or more")
    with _lock:
        if not _limits:
            _original[:] = [library.num_threads for library in _blas()]
        limit = min(count or _cores(), thread_count())
        _limits.append(limit)
        _apply_limits()
    try:
        yield
    finally:
        with _lock:
            _limits.remove(limit)
            _apply_limits()


def _apply_limits() -> None:
    for library, original in zip(_blas(), _original, strict=True):
        library.set_num_threads(min(_limits, default=original))


def map_threads(
    function: Callable[[Item], Result], items: Sequence[Item], serial: bool = False
) -> Iterator[Result]:
    """Yield `function(item)` in order, computed on all threads, each with single-threaded BLAS.

    BLAS rounds differently on more threads; work cut into fixed pieces and run here does not.
    """
    workers = 1 if serial else min(thread_count(), len(items))
    with limit_threads(1):
        if workers <= 1:
            yield from map(function, items)
        else:
            with ThreadPoolExecutor(workers) as pool:
                yield from pool.map(function, items)


def run_threads(
    function: Callable[[Item], object], items: Sequence[Item], serial: bool = False
) -> None:
    """`map_threads` for a function that writes its result in place."""
    for _ in map_threads(function, items, serial):
        pass


class _Helper:
    """A thread with queues of its own: quicker to wake than a pool, and its cache stays warm."""

    def __init__(self) -> None:
        self.jobs: SimpleQueue[Any] = SimpleQueue()
        self.results: SimpleQueue[Any] = SimpleQueue()
        # The context carries NumPy's error state.
        threading.Thread(target=copy_context().run, args=(self._serve,), daemon=True).start()

    def _serve(self) -> None:
        for function, part in iter(self.jobs.get, None):
            try:
                self.results.put(function(part))
            except Exception as error:
                self.results.put(error)


@contextmanager
def crew() -> Iterator[None]:
    """Keep threads at hand for this thread's calls of `divide`, in place of BLAS's own.

    They can share the loops between products too, and do not spin when the machine is busy.
    """
    count = thread_count()
    with limit_threads(1):
        _crew.helpers = [_Helper() for _ in range(count - 1)]
        try:
            yield
        finally:
            for helper in _crew.helpers:
                helper.jobs.put(None)
            _crew.helpers = []


def divide(function: Callable[[slice], Result], length: int, most: int) -> list[Result]:
    """Call `function` on at most `most` parts of range(length), on the `crew` if there is one."""
    helpers = getattr(_crew, "helpers", [])[: max(most - 1, 0)]
    if not helpers:
        return [function(slice(0, length))]
    own, *others = blocks(length, -(-length // (len(helpers) + 1)))
    for helper, part in zip(helpers, others, strict=False):
        helper.jobs.put((function, part))
    everyone, _crew.helpers = _crew.helpers, []  # they are busy, so a nested call works alone
    try:
        results = [function(own)]
    finally:
        theirs = [helper.results.get() for helper in helpers[: len(others)]]
        _crew.helpers = everyone
    results += theirs
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


def blocks(count: int, size: int) -> list[slice]:
    """Cut range(count) into nearly equal slices of at most `size` (and at least one) items."""
    parts = -(-count // max(size, 1))
    return [slice(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


def row_slices(count: int, width: int) -> list[slice]:
    """Blocks of rows of `width` values: small enough to convert, and large enough to multiply."""
    return blocks(count, min(max(BLOCK_VALUES // width, 64), 2**14))


def row_blocks(rows: np.ndarray, width: int) -> list[np.ndarray]:
    """`row_slices` of some row numbers."""
    return [rows[part] for part in row_slices(len(rows), width)]
