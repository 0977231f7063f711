"""One run of a sweep: rung by rung, skipping whatever the log already holds."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing

import numpy as np
from sklearn.base import BaseEstimator, clone

from shoal.estimators import Model
from shoal.estimators.base import Stretch
from shoal.progress import Progress, part_of
from shoal.tuning.folds import Fold
from shoal.tuning.log import Record, TrialLog
from shoal.tuning.stacks import Front, front_key, grouped, plan_stacks, width_of
from shoal.tuning.workers import Done, Job, Workers

KEPT = 1 / 3  # the share of the trials that survives a rung
MOST_CUTS = 2  # a ranking after less than a ninth of training is mostly noise


def rung_ends(n_trials: int, halving: bool) -> list[float]:
    """The share of training done at the end of each rung."""
    cuts = sum(n_trials >= 3**cut for cut in range(1, MOST_CUTS + 1)) if halving else 0
    return [KEPT**cut for cut in range(cuts, -1, -1)]


class Race:
    """Trains `models` on `folds`. `inputs` is an estimator that describes the raw input."""

    def __init__(
        self,
        models: Sequence[Model],
        folds: Sequence[Fold],
        inputs: BaseEstimator,
        ends: Sequence[float],
        log: TrialLog,
        workers: Workers,
    ) -> None:
        self.models, self.folds, self.ends = models, folds, ends
        self.log, self.workers = log, workers
        self.fronts = [
            Front(models, trials, number, fold, inputs)
            for trials in grouped(range(len(models)), lambda trial: front_key(models[trial]))
            for number, fold in enumerate(folds)
        ]
        # On a validation set the winner is kept as trained; after folds it is trained again.
        self._keeps_winner = not folds[0][1].held_out
        finished = [r for r in log.records.values() if r.finished and not r.error]
        self._leader = max(finished, key=_merit, default=None)

    def run(self, progress: Progress) -> None:
        alive = list(range(len(self.models)))
        costs = np.diff([0, *self.ends]) * KEPT ** np.arange(len(self.ends))
        marks = np.cumsum([0, *costs]) / costs.sum()
        try:
            for rung in range(len(self.ends)):
                self._run_rung(rung, alive, part_of(progress, marks[rung], marks[rung + 1]))
                alive = self._survivors(rung, alive)
                records = self.log.records.values()
                needed = [record for trial in alive for record in self.records(trial, rung)]
                needed += [self._leader] if self._leader else []
                self.log.discard([r for r in records if r.rung <= rung], keep=needed)
        finally:
            self.workers.stop()
        progress(1.0)

    def records(self, trial: int, rung: int) -> list[Record]:
        """The trial's records at a rung, for the folds that have one."""
        found = (self.log.records.get((trial, fold, rung)) for fold in range(len(self.folds)))
        return [record for record in found if record]

    def as_trained(self, trial: int) -> Model:
        """The winner on a validation set, with the very weights and PCA that were scored."""
        assert self._leader is not None
        front = next(front for front in self.fronts if trial in front.trials)
        train = front.examples[0].narrowed(width_of(self.models[trial]))
        model: Model = clone(self.models[trial])
        model.take_front(front.model)
        model.classifier_ = clone(model.classifier).adopt(self.log.state(self._leader), train)
        return model

    def _run_rung(self, rung: int, alive: list[int], progress: Progress) -> None:
        total, shares = len(alive) * len(self.folds), {}
        logged = sum(len(self.records(trial, rung)) for trial in alive)

        def progress_of(job: Job | Done) -> Progress:
            def report(share: float) -> None:
                shares[job.trials, job.fold] = share * len(job.trials)
                progress((logged + sum(list(shares.values()))) / total)

            return report

        # Fronts with features to compute take turns, so that memory holds few at a time.
        waves = [[front for front in self.fronts if front.is_empty]]
        spent: list[Front] = []
        for wave in waves + [[front] for front in self.fronts if not front.is_empty]:
            stacks = [stack for front in wave for stack in self._stacks(front, rung, alive)]
            stacks.sort(key=lambda stack: -stack[0])  # the largest first, so workers end together
            for threaded in (True, False):
                jobs = (
                    self._job(front, trials, rung)
                    for _, front, trials in stacks
                    if threaded == self._takes_all_threads(trials[0])
                )
                with closing(self.workers.run(jobs, threaded, progress_of)) as ended:
                    for done in ended:
                        self._record(done, rung)
                        progress_of(done)(1.0)
            if rung == len(self.ends) - 1:
                spent += [front for front in wave if not front.is_empty]
                self._release(spent)

    def _takes_all_threads(self, trial: int) -> bool:
        """Whether its stack runs alone, on all threads or the whole card, and not beside others."""
        classifier = self.models[trial].classifier
        return len(self.models) == 1 or classifier.exact or classifier.device != "cpu"

    def _stacks(
        self, front: Front, rung: int, alive: list[int]
    ) -> Iterator[tuple[int, Front, list[int]]]:
        """The front's stacks that the log lacks, with their sizes."""
        trials = sorted(set(front.trials) & set(alive))
        missing = {t for t in trials if (t, front.fold, rung) not in self.log.records}
        if not missing:
            return
        for examples in front.examples:
            self.workers.share(examples.X)
        for size, stack in plan_stacks(
            self.models, trials, front.examples[0], self.log.stack_bytes
        ):
            if missing.intersection(stack):
                yield size, front, [trial for trial in stack if trial in missing]

    def _job(self, front: Front, trials: list[int], rung: int) -> Job:
        earlier = [self.log.records[t, front.fold, rung - 1] for t in trials] if rung else []
        return Job(
            tuple(trials),
            front.fold,
            [self.models[trial].classifier for trial in trials],
            *front.examples,
            width_of(self.models[trials[0]]),
            Stretch([self.log.state(record) for record in earlier], self.ends[rung]),
        )

    def _record(self, done: Done, rung: int) -> None:
        """Log a stack, with the states that may be needed: the unfinished, and a new leader's."""
        outcomes = dict(zip(done.trials, done.outcomes, strict=True))
        seconds = done.seconds / len(outcomes)
        records = [
            Record(t, done.fold, rung, None, seconds, True, str(o.error))
            if o.error
            else Record(t, done.fold, rung, float(o.score), seconds, o.finished)
            for t, o in outcomes.items()
        ]
        states = {t: o.state for t, o in outcomes.items() if not o.finished}
        former = [self._leader] if self._leader else []
        rivals = former + [r for r in records if r.finished and not r.error]
        leader = max(rivals, key=_merit) if rivals and self._keeps_winner else None
        if leader and leader not in former:
            states[leader.trial] = outcomes[leader.trial].state
        self.log.append(records, states)
        if leader and leader not in former:
            self._leader = self.log.records[leader.trial, leader.fold, leader.rung]
            self.log.discard(former)

    def _survivors(self, rung: int, alive: list[int]) -> list[int]:
        """The best third of the trials that have training left, ranked across all stacks."""
        scores = {}
        for trial in alive:
            records = self.records(trial, rung)
            if not any(record.finished for record in records):
                scores[trial] = np.mean([record.score or 0 for record in records])
        return sorted(scores, key=lambda trial: -scores[trial])[: math.ceil(len(scores) * KEPT)]

    def _release(self, fronts: list[Front]) -> None:
        for front in fronts:
            if not (self._keeps_winner and self._leader and self._leader.trial in front.trials):
                for examples in front.release():
                    self.workers.forget(examples.X)


def _merit(record: Record) -> tuple[float, int]:
    """Higher is better, and equal scores go to the earlier setting."""
    return record.score or 0, -record.trial
