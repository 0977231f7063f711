"""Running stacks through joblib: on this machine's threads, or on whatever backend is active."""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from shoal.compute.limits import limit_threads
from shoal.compute.threads import thread_count
from shoal.estimators.base import Classifier, Outcome, Stretch
from shoal.estimators.examples import Examples
from shoal.progress import Progress


@dataclass(frozen=True)
class Job:
    """One stack on one fold."""

    trials: tuple[int, ...]
    fold: int
    members: Sequence[Classifier]
    train: Examples
    val: Examples
    width: int | None  # how many of the leading columns it sees: a slice of a larger PCA
    stretch: Stretch


@dataclass(frozen=True)
class Done:
    trials: tuple[int, ...]
    fold: int
    outcomes: list[Outcome]
    seconds: float


def work(job: Job, X_train: np.ndarray, X_val: np.ndarray, threaded: bool = False) -> Done:
    """Train a stack. The large arrays come apart from the job, so that they can travel once."""
    start = time.perf_counter()
    train = replace(job.train, X=X_train).narrowed(job.width)
    val = replace(job.val, X=X_val).narrowed(job.width)
    # BLAS rounds differently on more threads, so a stack has one thread wherever it runs.
    with limit_threads(None if threaded else 1):
        outcomes = job.members[0].train_together(job.members, train, val, job.stretch)
    return Done(job.trials, job.fold, outcomes, time.perf_counter() - start)


class Stopped(Exception):
    """Ends a stack that is still running when its sweep is interrupted."""


class Workers:
    def __init__(self, n_jobs: int | None) -> None:
        self.backend, configured = get_active_backend(prefer="threads")
        self.local = getattr(self.backend, "supports_sharedmem", False)
        asked = effective_n_jobs(n_jobs or (-1 if self.local else configured or -1))
        self.count = min(asked, thread_count()) if self.local else asked
        self._shared: dict[int, tuple[np.ndarray, Any]] = {}
        self._stop = threading.Event()

    def run(
        self, jobs: Iterable[Job], threaded: bool, progress_of: Callable[[Job], Progress]
    ) -> Generator[Done]:
        """Yield the stacks as they end.

        `threaded` jobs take turns here with all threads, unless there is a cluster to use.
        """
        if self.local:
            jobs = (self._watched(job, progress_of(job)) for job in jobs)
        if self.local and (threaded or self.count == 1):
            yield from (work(job, job.train.X, job.val.X, threaded) for job in jobs)
            return
        calls = (self._call(job) for job in jobs)
        options = {"n_jobs": self.count, "prefer": "threads", "batch_size": 1}
        with limit_threads(1) if self.local else nullcontext():
            if self.backend.supports_return_generator:
                yield from Parallel(return_as="generator_unordered", **options)(calls)
            else:  # results come all at once, so few are asked for, and little can be lost
                while wave := list(islice(calls, self.count)):
                    yield from Parallel(**options)(wave)

    def stop(self) -> None:
        self._stop.set()

    def forget(self, array: np.ndarray) -> None:
        """Let the cluster drop its copies of `array`."""
        self._shared.pop(id(array), None)

    def _watched(self, job: Job, progress: Progress) -> Job:
        def report(share: float) -> None:
            if self._stop.is_set():
                raise Stopped
            progress(share)

        return replace(job, stretch=replace(job.stretch, progress=report))

    def _call(self, job: Job) -> Any:
        empty = np.empty((0, 0))
        light = replace(job, train=replace(job.train, X=empty), val=replace(job.val, X=empty))
        return delayed(work)(light, self._sent(job.train.X), self._sent(job.val.X))

    def share(self, array: np.ndarray) -> None:
        """Send `array` to each Dask worker now. joblib would send it again for every rung."""
        if hasattr(self.backend, "client") and id(array) not in self._shared:
            (future,) = self.backend.client.scatter([array], broadcast=True, hash=False)
            self._shared[id(array)] = array, future

    def _sent(self, array: np.ndarray) -> Any:
        return self._shared[id(array)][1] if id(array) in self._shared else array
