"""Running stacks: on shoal's executor, or through whatever joblib backend is active."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from shoal.compute.blocks import blocks
from shoal.compute.divide import IdleThreads, in_halves
from shoal.compute.limits import single_threaded_blas
from shoal.compute.threads import in_executor, map_threads, thread_count
from shoal.estimators.base import Classifier
from shoal.estimators.preprocessing import Preprocessed
from shoal.estimators.trial import Trial
from shoal.nn.solver import State
from shoal.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class Job:
    """One stack on one fold, for one rung."""

    settings: Sequence[int]
    fold: int
    rung: int
    members: Sequence[Classifier]
    data: Preprocessed
    n_components: int | None  # how many axes of the data's PCA it sees
    until: float
    all_threads: bool  # or else it is cut in halves, which round alike wherever they run


def work(
    job: Job, states: Sequence[State], progress: Progress = silent, idle: IdleThreads | None = None
) -> list[Trial]:
    start, data = time.perf_counter(), job.data.narrowed(job.n_components)
    with (
        single_threaded_blas(),
        nullcontext() if job.all_threads else in_halves(idle or IdleThreads()),
    ):
        trials = job.members[0].train_together(job.members, data, states, job.until, progress)
    seconds = (time.perf_counter() - start) / len(trials)
    return [
        replace(trial, setting=setting, fold=job.fold, rung=job.rung, seconds=seconds)
        for setting, trial in zip(job.settings, trials, strict=True)
    ]


class Workers:
    def __init__(self, n_jobs: int | None) -> None:
        self.backend, configured = get_active_backend(prefer="threads")
        self.local = getattr(self.backend, "supports_sharedmem", False)
        self.count: int | None = None  # as many as there are threads
        if n_jobs or not self.local:
            self.count = effective_n_jobs(n_jobs or configured or -1)
        self._client = getattr(self.backend, "client", None)  # Dask's
        self._sent: dict[int, tuple[np.ndarray, Any]] = {}

    @contextmanager
    def keeping_data(self) -> Iterator[None]:
        """Pause Dask's active memory manager, which drops all copies but one between rungs."""
        if self._client is None or not self._client.amm.running():
            yield
            return
        self._client.amm.stop()
        try:
            yield
        finally:
            self._client.amm.start()

    def run(
        self,
        jobs: Sequence[Job],
        states_of: Callable[[Job], Sequence[State]],
        progress_of: Callable[[Job], Progress],
        record: Callable[[list[Trial]], None],
    ) -> None:
        """Hand each stack's trials to `record` as it ends, perhaps from several threads."""

        def run_here(job: Job) -> None:
            record(work(job, states_of(job), progress_of(job), idle))
            if idle:
                idle.give()

        if not self.local:
            for trials in self._run_elsewhere(jobs, states_of):
                record(trials)
            return
        on_cpu = [job for job in jobs if job.members[0].device == "cpu"]
        idle = None if in_executor() or self.count else IdleThreads(thread_count() - len(on_cpu))
        map_threads(run_here, on_cpu, self.count)
        for job in jobs:
            if job.members[0].device != "cpu":  # each takes the whole card
                run_here(job)

    def forget(self, data: Preprocessed) -> None:
        """Let the cluster drop its copies of the features."""
        for rows in (data.train, data.val):
            if rows is not None and rows.private:
                self._sent.pop(id(rows.source), None)

    def _run_elsewhere(
        self, jobs: Sequence[Job], states_of: Callable[[Job], Sequence[State]]
    ) -> Iterator[list[Trial]]:
        def call(job: Job) -> Any:
            assert job.data.val is not None
            sources = [self._send(rows.source) for rows in (job.data.train, job.data.val)]
            return delayed(_work_on)(_with_sources(job, None, None), states_of(job), *sources)

        for job in jobs:  # from this thread: joblib asks for later calls inside Dask's own loop
            for rows in filter(None, (job.data.train, job.data.val)):
                self._send(rows.source)
        options = {"n_jobs": self.count, "batch_size": 1}
        if self.backend.supports_return_generator:
            yield from Parallel(return_as="generator_unordered", **options)(map(call, jobs))
        else:  # results come all at once, so few are asked for, and little can be lost
            for part in blocks(len(jobs), self.count or 1):
                yield from Parallel(**options)(map(call, jobs[part]))

    def _send(self, array: np.ndarray) -> Any:
        """Send `array` to each Dask worker once. joblib would send it again for every rung."""
        if self._client is None:
            return array
        if id(array) not in self._sent:
            (future,) = self._client.scatter([array], broadcast=True, hash=False)
            self._sent[id(array)] = array, future
        return self._sent[id(array)][1]


def _work_on(job: Job, states: Sequence[State], train: np.ndarray, val: np.ndarray) -> list[Trial]:
    """The large arrays come apart from the job, so that they can travel once."""
    return work(replace(_with_sources(job, train, val), all_threads=False), states)


def _with_sources(job: Job, train_source: np.ndarray | None, val_source: np.ndarray | None) -> Job:
    assert job.data.val is not None
    train = replace(job.data.train, source=train_source, ids=None)
    val = replace(job.data.val, source=val_source, ids=None)
    return replace(job, data=replace(job.data, train=train, val=val))
