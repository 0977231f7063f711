"""Each row's likeliest classes, by a softmax that saw neither the row nor its copies."""

from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np

from shoal.compute.blocks import row_blocks
from shoal.compute.randomness import generator, turns_by_class
from shoal.compute.threads import map_threads
from shoal.data.rows import Rows
from shoal.estimators.linear_problem import LinearProblem
from shoal.features.scaling import Scaler
from shoal.nn.lbfgs import Lbfgs
from shoal.nn.losses import softmax, softmax_loss_of_rows
from shoal.nn.temperature import fit_temperature
from shoal.progress import Progress, Tally

FOLDS = 5
CANDIDATES = 10  # classes that are kept for each row, so that memory does not grow with theirs
MOST_ROWS, ROWS_PER_CLASS = 50_000, 50  # that a softmax learns from: whichever allows more
PENALTIES = (10, 3, 1, 0.3, 0.1, 0.03, 0.01)  # times features / rows
TOLERANCE = 0.01  # a ranking needs no more
TRUSTED_WITHIN = 4  # a label is trusted unless another class is so many times likelier
CLEANER = 5  # times weaker is the penalty once only trusted labels are left


class Candidates(NamedTuple):
    """For each row a few classes (N, K), its given label first, and their logits."""

    classes: np.ndarray
    logits: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray) -> Candidates:
        ranked = -scores
        ranked[np.arange(len(labels)), labels] = np.inf
        count = min(CANDIDATES, scores.shape[1]) - 1
        classes = np.column_stack([labels, np.argpartition(ranked, count - 1)[:, :count]])
        return cls(classes, np.take_along_axis(scores, classes, axis=1))

    def calibrated(self, rows: np.ndarray | slice = slice(None)) -> Candidates:
        """At the temperature that suits those rows' given labels."""
        logits = self.logits[rows]
        logits = logits[:: len(logits) // 2000 + 1]
        temperature = fit_temperature(logits, np.zeros(len(logits), int), None)
        return self._replace(logits=self.logits / np.float32(temperature))

    @property
    def log_loss(self) -> float:
        return float(-np.log(softmax(self.logits.astype(np.float64))[:, 0] + 1e-15).mean())


def held_out_candidates(
    rows: Rows, fold_of: np.ndarray, protected: np.ndarray, progress: Progress
) -> tuple[Candidates, np.ndarray]:
    """And which labels are trusted: a first round finds those, and a second learns from them alone.

    The `protected` rows are trusted in any case.
    """
    folds = _Folds(rows, fold_of)
    tally = Tally(progress, 2 * len(folds.held_out) + 1)
    penalty = folds.best_penalty()
    tally.add(1)
    first = folds.scored(np.ones(len(rows), bool), penalty, tally).calibrated()
    trusted = protected | (first.logits.max(axis=1) - first.logits[:, 0] < np.log(TRUSTED_WITHIN))
    return folds.scored(trusted, penalty / CLEANER, tally).calibrated(trusted), trusted


class _Folds:
    """All share one scaled copy of the rows. A row that is held out has the weight 0."""

    def __init__(self, rows: Rows, fold_of: np.ndarray) -> None:
        self.rows, self.fold_of = rows, fold_of
        self.held_out = {f: np.flatnonzero(fold_of == f) for f in np.unique(fold_of).tolist()}
        shuffled, turns = turns_by_class(rows.labels, generator(0, "audit"))
        most = max(MOST_ROWS, ROWS_PER_CLASS * len(rows.classes))
        self.learnt = np.sort(shuffled[np.argsort(turns, kind="stable")[:most]])
        some = rows.subset(self.learnt)
        self.scaler = Scaler.fit(rows.source, some.index, "global")
        self.problem = LinearProblem(some, None, self.scaler)
        start = np.zeros((len(rows.classes), rows.shape[1] + 1), np.float32)
        self.points = dict.fromkeys(self.held_out, start)  # each fit goes on from the fold's last

    def best_penalty(self) -> float:
        """Along a path on one fold, until its log loss turns up."""
        fold, everything = next(iter(self.held_out)), np.ones(len(self.rows), bool)
        best, least = 0.0, np.inf
        for factor in PENALTIES:
            penalty = factor * self.rows.shape[1] / len(self.learnt)
            loss = self._fitted(everything, penalty, fold).calibrated().log_loss
            if loss >= least:
                break
            best, least = penalty, loss
        return best

    def scored(self, used: np.ndarray, penalty: float, tally: Tally) -> Candidates:
        def fitted(fold: int) -> Candidates:
            found = self._fitted(used, penalty, fold)
            tally.add(1)
            return found

        back = np.argsort(np.concatenate(list(self.held_out.values())))
        found = map_threads(fitted, list(self.held_out))
        return Candidates(*(np.vstack(each)[back] for each in zip(*found, strict=True)))

    def _fitted(self, used: np.ndarray, penalty: float, fold: int) -> Candidates:
        """For the fold's own rows."""
        problem, counts = copy(self.problem), (used & (self.fold_of != fold))[self.learnt]
        problem.weights = (counts / (counts.mean() or 1)).astype(np.float32)
        optimizer = Lbfgs(self.points[fold], problem.spread.precondition)
        penalties = np.append(np.full(problem.width, penalty), 0).astype(np.float32)
        optimizer.minimise(partial(problem.evaluate, softmax_loss_of_rows), penalties, TOLERANCE)
        point = self.points[fold] = optimizer.x
        held = self.rows.subset(self.held_out[fold])

        def candidates(part: slice) -> Candidates:
            x = self.scaler.take(held.source, held.index[part])
            return Candidates.of(x @ point[:, :-1].T + point[:, -1], held.labels[part])

        found = map_threads(candidates, row_blocks(len(held), max(point.shape)))
        return Candidates(*map(np.vstack, zip(*found, strict=True)))


def dealt_folds(labels: np.ndarray, first_related: np.ndarray, seed: int) -> np.ndarray:
    """Each row's fold. Related rows share one, and each class is spread over all."""
    firsts, unit_of = np.unique(first_related, return_inverse=True)
    order = np.lexsort([generator(seed, "audit folds").random(len(firsts)), labels[firsts]])
    return (np.argsort(order) % FOLDS)[unit_of]
