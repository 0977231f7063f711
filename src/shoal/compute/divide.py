"""Dividing the operations of one training step among threads.

A step has several operations of a fraction of a millisecond each, too short for `map_threads`. So
a net that trains alone keeps threads waiting, each with a queue of its own and a warm cache.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any, TypeVar

from shoal.compute.blocks import blocks, ceil_divide
from shoal.compute.limits import single_threaded_blas
from shoal.compute.threads import in_executor, one_thread, thread_count

Result = TypeVar("Result")

# The least work that repays waking a thread: multiplications in a product, values in a loop.
THREAD_PRODUCTS, THREAD_VALUES = 2**23, 2**17

_pool = threading.local()


class _Worker:
    def __init__(self) -> None:
        self.jobs: SimpleQueue[Any] = SimpleQueue()
        self.results: SimpleQueue[Any] = SimpleQueue()
        # The context carries NumPy's error state.
        self.thread = threading.Thread(target=copy_context().run, args=(self._serve,), daemon=True)
        self.thread.start()

    def _serve(self) -> None:
        with single_threaded_blas():
            for function, part in iter(self.jobs.get, None):
                try:
                    self.results.put(function(part))
                except Exception as error:
                    self.results.put(error)

    def stop(self) -> None:
        self.jobs.put(None)
        self.thread.join()


@contextmanager
def thread_pool() -> Iterator[None]:
    """Keep threads at hand for this thread's calls of `divide`.

    A net inside the executor gets none: the other threads have nets of their own.
    """
    count = 1 if in_executor() else thread_count()
    outer = getattr(_pool, "workers", [])
    with single_threaded_blas(), one_thread():
        _pool.workers = workers = [_Worker() for _ in range(count - 1)]
        try:
            yield
        finally:
            _pool.workers = outer
            for worker in workers:
                worker.stop()


def divide(function: Callable[[slice], Result], length: int, most: int) -> list[Result]:
    """Call `function` on at most `most` parts of range(length), on the `thread_pool` if any."""
    workers = getattr(_pool, "workers", [])
    parts = min(len(workers) + 1, most, length)
    if parts <= 1:
        return [function(slice(0, length))]
    first, *others = blocks(length, ceil_divide(length, parts))
    busy = workers[: len(others)]
    for worker, part in zip(busy, others, strict=True):
        worker.jobs.put((function, part))
    _pool.workers = []  # so that a nested call works alone
    try:
        results = [function(first)]
    finally:
        theirs = [worker.results.get() for worker in busy]
        _pool.workers = workers
    for result in theirs:
        if isinstance(result, Exception):
            raise result
    return results + theirs
