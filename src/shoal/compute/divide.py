"""Dividing the operations of one training step among threads.

A step has several operations of a fraction of a millisecond each, too short for `map_threads`. So
a net that trains alone keeps threads waiting, each with a queue of its own and a warm cache. A
sweep's stack is always cut in two, so that it rounds alike with a second thread and without.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from queue import SimpleQueue
from typing import Any

from shoal.compute.blocks import blocks, ceil_divide
from shoal.compute.limits import single_threaded_blas
from shoal.compute.threads import in_executor, one_thread, thread_count

# The least work that repays waking a thread: multiplications in a product, values in a loop.
THREAD_PRODUCTS, THREAD_VALUES = 2**23, 2**17

_pool = threading.local()  # its `workers`, and the number of `pieces` that `divide` may cut


class IdleThreads:
    """Counts the threads that a sweep's stacks leave unused. Below 0, stacks are still waiting."""

    def __init__(self, count: int = 0) -> None:
        self._count, self._lock = count, threading.Lock()

    def take(self) -> bool:
        with self._lock:
            if self._count <= 0:
                return False
            self._count -= 1
            return True

    def give(self, count: int = 1) -> None:
        with self._lock:
            self._count += count


_halves: ContextVar[IdleThreads | None] = ContextVar("halves", default=None)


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
def in_halves(idle: IdleThreads) -> Iterator[None]:
    """Make a `thread_pool` inside this block cut work in two, and take an idle thread."""
    token = _halves.set(idle)
    try:
        with one_thread():
            yield
    finally:
        _halves.reset(token)


@contextmanager
def thread_pool() -> Iterator[None]:
    """Keep threads at hand for this thread's calls of `divide`.

    A net inside the executor gets none unless it is given one: the others have nets of their own.
    """
    if idle := _halves.get():
        pieces, threads = 2, 1
    else:
        pieces = threads = 1 if in_executor() else thread_count()
    outer = getattr(_pool, "workers", []), getattr(_pool, "pieces", 1)
    with single_threaded_blas(), one_thread():
        workers = [_Worker() for _ in range(threads - 1)]
        _pool.workers, _pool.pieces = workers, pieces
        try:
            yield
        finally:
            _pool.workers, _pool.pieces = outer
            for worker in workers:
                worker.stop()
            if idle:
                idle.give(len(workers))


def divide_elements[Result](
    function: Callable[[slice], Result], length: int, most: int
) -> list[Result]:
    """`divide` for work on each element alone, which need not be cut unless a thread is waiting."""
    return divide(function, length, most if getattr(_pool, "workers", []) else 1)


def divide[Result](function: Callable[[slice], Result], length: int, most: int) -> list[Result]:
    """Call `function` on at most `most` parts of range(length), on the `thread_pool` if any."""
    pieces = getattr(_pool, "pieces", 1)
    count = min(pieces, most, length)
    if count <= 1:
        return [function(slice(0, length))]
    if not _pool.workers and (idle := _halves.get()) and idle.take():
        _pool.workers.append(_Worker())
    parts = blocks(length, ceil_divide(length, count))
    busy = _pool.workers[: len(parts) - 1]
    own = len(parts) - len(busy)
    for worker, part in zip(busy, parts[own:], strict=True):
        worker.jobs.put((function, part))
    _pool.pieces = 1  # so that a nested call works alone
    try:
        results = [function(part) for part in parts[:own]]
    finally:
        theirs = [worker.results.get() for worker in busy]
        _pool.pieces = pieces
    for result in theirs:
        if isinstance(result, Exception):
            raise result
    return results + theirs
