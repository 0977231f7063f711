"""The one executor. Recipes, folds, stacks and blocks of rows all run through `map_threads`.

Calls may nest. The outermost one opens a pool, and the inner ones offer their items to the same
pool, so whichever threads are idle help, and there are never more than are allowed.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shoal.compute.limits import allowed_threads, single_threaded_blas


class AbandonedError(Exception):
    """Ends work whose result is no longer wanted, after an error or Ctrl-C in another thread."""


@dataclass(frozen=True)
class _Scope:
    """What the code that is running may use."""

    threads: int | None = None  # None outside the executor
    pool: ThreadPoolExecutor | None = None
    abandoned: tuple[threading.Event, ...] = ()  # one for each enclosing `map_threads`


_OUTSIDE = _Scope()
_scope = ContextVar("scope", default=_OUTSIDE)


def thread_count() -> int:
    """How many threads a `map_threads` that is called here can get."""
    return _scope.get().threads or allowed_threads()


def in_executor() -> bool:
    return _scope.get().threads is not None


def one_thread() -> AbstractContextManager[None]:
    """Keep all the work of this block on this thread."""
    return _within(replace(_scope.get(), threads=1, pool=None))


def stop_if_abandoned() -> None:
    """Long items call this now and then, since nothing can interrupt a thread from outside."""
    if any(event.is_set() for event in _scope.get().abandoned):
        raise AbandonedError


def map_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], most: int | None = None
) -> list[Result]:
    """[function(item) for item in items], on up to `most` threads with single-threaded BLAS."""
    stop_if_abandoned()
    threads = 1 if len(items) <= 1 or most == 1 else thread_count()
    with single_threaded_blas():
        if threads == 1:
            return [function(item) for item in items]
        if pool := _scope.get().pool:
            return _map_on(pool, function, items, nested=True)
        threads = min(threads, most or threads)
        pool = ThreadPoolExecutor(threads)
        with pool, _within(replace(_scope.get(), threads=threads, pool=pool)):
            return _map_on(pool, function, items, nested=False)


@contextmanager
def kept_threads() -> Iterator[None]:
    """Start the threads once, for a block that calls `map_threads` very often."""
    threads = thread_count()
    if threads == 1 or _scope.get().pool:
        yield
        return
    pool = ThreadPoolExecutor(threads - 1)  # this thread works too
    with pool, _within(replace(_scope.get(), threads=threads, pool=pool)):
        yield


def sum_threads[Item](
    function: Callable[[Item], np.ndarray],
    items: Sequence[Item],
    total: np.ndarray,
    most: int | None = None,
) -> np.ndarray:
    """Add each function(item) to `total`: in order, so it rounds alike, and as soon as possible."""
    lock = threading.Lock()
    waiting: dict[int, np.ndarray] = {}
    added = 0

    def add(position: int) -> None:
        nonlocal added
        term = function(items[position])
        with lock:
            waiting[position] = term
            while added in waiting:
                np.add(total, waiting.pop(added), out=total)
                added += 1

    map_threads(add, range(len(items)), most)
    return total


def _map_on[Item, Result](
    pool: ThreadPoolExecutor,
    function: Callable[[Item], Result],
    items: Sequence[Item],
    nested: bool,
) -> list[Result]:
    abandoned = threading.Event()
    scope = replace(_scope.get(), abandoned=(*_scope.get().abandoned, abandoned))
    # A cancelled future stays in the pool's queue for long, so it must hold on to nothing large.
    calls = {position: partial(function, item) for position, item in enumerate(items)}
    results: dict[int, Result] = {}
    errors: list[BaseException] = []

    def run(position: int) -> None:
        try:
            with _within(scope), single_threaded_blas():  # again, for a BLAS with limits per thread
                stop_if_abandoned()
                results[position] = calls.pop(position)()
        except BaseException as error:
            errors.append(error)
            abandoned.set()

    futures: list[Future[None]] = []
    try:
        futures.extend(pool.submit(copy_context().run, run, i) for i in range(len(items)))
        if nested:  # this thread is one of the pool's, so it takes what no other has started
            for position, future in enumerate(futures):
                if future.cancel():
                    run(position)
        wait([future for future in futures if not future.cancelled()])
    except BaseException:  # Ctrl-C
        abandoned.set()
        raise
    if errors:
        raise errors[0]
    return [results.pop(position) for position in range(len(items))]


@contextmanager
def _within(scope: _Scope) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)
