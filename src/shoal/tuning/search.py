"""One run of a sweep: rung by rung, skipping whatever the log already holds."""

import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from shoal.checks import MisfitError
from shoal.estimators import Model
from shoal.estimators.preprocessing import Preprocessed
from shoal.estimators.scoring import Verdicts
from shoal.estimators.trial import Trial
from shoal.features.pca import FittedPCA, check_components
from shoal.nn.solver import State
from shoal.predict.predictor import Predictor
from shoal.predict.steps import find
from shoal.progress import Progress, part_of
from shoal.tuning import sharing
from shoal.tuning.log import TrialLog
from shoal.tuning.sharing import Cache, Fold, n_components
from shoal.tuning.stacks import grouped, plan_stacks
from shoal.tuning.workers import Job, Workers, work

KEPT = 1 / 3  # the share of the settings that survives a rung
MOST_CUTS = 2  # a ranking after less than a ninth of training is mostly noise
WAVE_BYTES = 2**28  # of features, from which no more are computed until those have been used


def rung_ends(n_settings: int, halving: bool) -> list[float]:
    """The share of training done at the end of each rung."""
    cuts = sum(n_settings >= 3**cut for cut in range(1, MOST_CUTS + 1)) if halving else 0
    return [KEPT**cut for cut in range(cuts, -1, -1)]


@dataclass(eq=False)
class Group:
    """The settings that share their preprocessing on one fold, and its result while it is held."""

    settings: list[int]
    fold: int
    data: Preprocessed | None = None


class GridSearch:
    """Trains `models`, one for each setting, on `folds`."""

    def __init__(
        self,
        models: Sequence[Model],
        folds: Sequence[Fold],
        halving: bool,
        log: TrialLog,
        workers: Workers,
        cache: Cache | None,
        keeps_verdicts: bool = False,
    ) -> None:
        self._keeps_verdicts = keeps_verdicts
        self.models, self.folds, self.ends = models, folds, rung_ends(len(models), halving)
        self.log, self.workers, self.cache = log, workers, cache
        most = max((fold.train for fold in folds), key=len)
        alike = grouped(range(len(models)), lambda i: sharing.sharing_key(models[i], most))
        self.groups = [Group(settings, fold) for settings in alike for fold in range(len(folds))]
        # On a validation set the winner is kept as trained; after folds it is trained again.
        self._keeps_winner = not folds[0].rotating
        self._leader = self._best_of(list(log.trials.values()))
        self._lock = threading.Lock()

    def run(self, progress: Progress) -> None:
        alive = set(range(len(self.models)))
        costs = np.diff([0, *self.ends]) * KEPT ** np.arange(len(self.ends))
        marks = np.cumsum([0, *costs]) / costs.sum()
        for rung in range(len(self.ends)):
            self._run_rung(rung, alive, part_of(progress, marks[rung], marks[rung + 1]))
            alive = self._survivors(rung, alive)
            needed = [trial for setting in alive for trial in self.standing(setting, rung)]
            if self._leader:
                needed.append(self._leader)
            self.log.discard([t for t in self.log.trials.values() if t.rung <= rung], keep=needed)
        progress(1.0)

    def standing(self, setting: int, rung: int) -> list[Trial]:
        """Its trials at the end of a rung, for the folds that have got so far."""
        found = (self._trial_at(setting, fold, rung) for fold in range(len(self.folds)))
        return [trial for trial in found if trial]

    def winner(self) -> Predictor:
        """On a validation set: with the very weights and PCA that were scored."""
        assert self._leader is not None
        group = next(group for group in self.groups if self._leader.setting in group.settings)
        model = self.models[self._leader.setting]
        data = self._data(group).narrowed(n_components(model))
        return model.classifier.predictor_from(self.log.state(self._leader), data)

    def verdicts_at_hand(self, setting: int) -> Verdicts | None:
        trials = self.standing(setting, len(self.ends) - 1)
        return self.verdicts(setting) if all(trial.verdicts for trial in trials) else None

    def verdicts(self, setting: int) -> Verdicts:
        """A finished setting's, on all the folds. Those of a trial from the log are made anew."""
        model, found = self.models[setting], []
        for trial in self.standing(setting, len(self.ends) - 1):
            fold, verdicts = self.folds[trial.fold], trial.verdicts
            if verdicts is None and self._leader and self._leader.setting == setting:
                winner = self.winner()
                scores, kind = winner.score_batches(fold.val), winner.classifier.score_kind
                verdicts = Verdicts.of(scores, fold.val, kind, fold.scoring)
            elif verdicts is None:
                group = next(
                    g for g in self.groups if setting in g.settings and g.fold == trial.fold
                )
                members, axes = [model.classifier], n_components(model)
                job = Job([setting], trial.fold, 0, members, self._data(group), axes, 1.0, False)
                verdicts = work(job, ())[0].verdicts
            assert verdicts
            found.append(verdicts)
        return Verdicts.pooled(found)

    def _trial_at(self, setting: int, fold: int, rung: int) -> Trial | None:
        """A fold with fewer rows may have finished at an earlier rung than the others."""
        for earlier in range(rung + 1):
            trial = self.log.trials.get((setting, fold, earlier))
            if trial and (trial.finished or earlier == rung):
                return trial
        return None

    def _run_rung(self, rung: int, alive: set[int], progress: Progress) -> None:
        total = len(alive) * len(self.folds)
        logged = sum(len(self.standing(setting, rung)) for setting in alive)
        done: dict[tuple[int, int], float] = {}  # in trials, by a stack's first setting and fold

        def report(setting: int, fold: int, trials: float) -> None:
            done[setting, fold] = trials
            progress((logged + sum(list(done.values()))) / total)

        def progress_of(job: Job) -> Progress:
            return lambda share: report(job.settings[0], job.fold, share * len(job.settings))

        def record(trials: list[Trial]) -> None:
            self._record(trials)
            report(trials[0].setting, trials[0].fold, len(trials))

        def run_wave(sized_jobs: list[tuple[int, Job]]) -> None:
            sized_jobs.sort(key=lambda pair: -pair[0])  # largest first, so workers end together
            self.workers.run([job for _, job in sized_jobs], self._states, progress_of, record)

        wave: list[tuple[int, Job]] = []
        held = 0
        for number, group in enumerate(self.groups, 1):
            wave += self._jobs(group, rung, alive)
            held += sharing.held_bytes(group.data) if group.data else 0
            if held > WAVE_BYTES or number == len(self.groups):
                run_wave(wave)
                wave, held = [], 0
                if rung == len(self.ends) - 1:
                    self._release(self.groups[:number])

    def _jobs(self, group: Group, rung: int, alive: set[int]) -> Iterator[tuple[int, Job]]:
        """The group's stacks that the log lacks, with their sizes. A misfit is logged at once."""
        settings = [setting for setting in group.settings if setting in alive]
        missing = {s for s in settings if not self._trial_at(s, group.fold, rung)}
        if not missing:
            return
        errors = self._misfits(group)
        if failed := sorted(missing & errors.keys()):
            self._record([Trial(error=errors[s], setting=s, fold=group.fold) for s in failed])
        if not (settings := [setting for setting in settings if setting not in errors]):
            return
        data, budget, alone = self._data(group), self.log.stack_bytes, len(self.groups) == 1
        for size, stack in plan_stacks(self.models, settings, data, budget, len(self.groups)):
            if stack := [setting for setting in stack if setting in missing]:
                members = [self.models[setting].classifier for setting in stack]
                all_threads = members[0].is_exact(data.shape) or (alone and len(self.models) == 1)
                axes, end = n_components(self.models[stack[0]]), self.ends[rung]
                yield size, Job(stack, group.fold, rung, members, data, axes, end, all_threads)

    def _misfits(self, group: Group) -> dict[int, str]:
        """The settings that do not suit the fold's rows, and why."""
        try:
            data = self._data(group)
        except MisfitError as error:
            return dict.fromkeys(group.settings, str(error))
        errors: dict[int, str] = {}
        for setting in group.settings:
            try:
                if pca := find(data.steps, FittedPCA):
                    check_components(n_components(self.models[setting]) or 1, len(pca.mean))
                self.models[setting].classifier.check_suits(data.shape)
            except MisfitError as error:
                errors[setting] = str(error)
        return errors

    def _data(self, group: Group) -> Preprocessed:
        if group.data is None:
            models = [self.models[setting] for setting in group.settings]
            group.data = sharing.preprocessed(models, self.folds[group.fold], self.cache)
        return group.data

    def _release(self, groups: list[Group]) -> None:
        for group in groups:
            if group.data and not (self._leader and self._leader.setting in group.settings):
                self.workers.forget(group.data)
                group.data = None

    def _states(self, job: Job) -> list[State]:
        if job.rung == 0:
            return []
        return [self.log.state(self.log.trials[s, job.fold, job.rung - 1]) for s in job.settings]

    def _record(self, trials: list[Trial]) -> None:
        """Log a stack, with the states that may be needed: the unfinished, and a new leader's."""
        if not self._keeps_verdicts:
            trials = [replace(trial, verdicts=None) for trial in trials]
        with self._lock:
            former = [self._leader] if self._leader else []
            leader = self._best_of(former + trials)
            needed = [t if t is leader or not t.finished else replace(t, state={}) for t in trials]
            stored = self.log.append(needed)
            if leader is not self._leader:
                self._leader = self._best_of(stored)
                self.log.discard(former)

    def _best_of(self, trials: list[Trial]) -> Trial | None:
        """The one to keep, if a winner is kept. Equal scores go to the earlier setting."""
        finished = [t for t in trials if self._keeps_winner and t.finished and not t.error]
        return max(finished, key=lambda trial: (trial.score, -trial.setting), default=None)

    def _survivors(self, rung: int, alive: set[int]) -> set[int]:
        """The best third of the settings that have training left, ranked across all stacks."""
        scores = {}
        for setting in sorted(alive):
            trials = self.standing(setting, rung)
            if not any(t.error for t in trials) and not all(t.finished for t in trials):
                scores[setting] = np.mean([trial.score or 0 for trial in trials])
        ranked = sorted(scores, key=lambda setting: -scores[setting])
        return set(ranked[: math.ceil(len(ranked) * KEPT)])
