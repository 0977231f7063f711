"""The main job: tune each recipe on validation data, test its winner, and keep the best."""

import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import KFold

from shoal.data.dataset import Dataset
from shoal.data.splits import row_digests, split
from shoal.estimators import KNNClassifier, Model
from shoal.features import Pretrained
from shoal.inputs.arrays import sample_rows
from shoal.progress import Progress, Tasks, no_tasks
from shoal.tuning import Sweep
from shoal.workflows.evaluate import score
from shoal.workflows.recipes import Problem, Recipe, flip_probe
from shoal.workflows.results import Result, Run, ranked_trials

VAL_SHARE, MOST_VAL_ROWS = 0.2, 2000
PROBE_ROWS, TRAIN_ACCURACY_ROWS = 4000, 1000


@dataclass(frozen=True)
class Search:
    """How each recipe's grid is searched."""

    seed: int = 0
    folds: int | None = None  # None for one validation set
    contiguous: bool = False
    draws: int | None = None
    halving: bool = False
    log: Path | None = None

    def sweep(self, recipe: Recipe) -> Sweep:
        options = {"halving": self.halving, "log": self.log, "random_state": self.seed}
        return Sweep(recipe.estimator, recipe.grid, n_iter=self.draws).set_params(**options)


@dataclass(frozen=True)
class Validation:
    """What a sweep is given."""

    arrays: tuple[np.ndarray, ...]  # X and labels, then any validation set's
    cv: Any = None
    groups: np.ndarray | None = None
    retrain: bool = False  # whether rows are so scarce that the winner trains again on them all


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep, with the trials that had been scored."""

    def __init__(self, trials: list[dict[str, Any]]) -> None:
        self.trials = trials


def train(data: Dataset, recipes: Sequence[Recipe], search: Search, tasks: Tasks = no_tasks) -> Run:
    """Test data is only ever scored: every choice is made on validation data."""
    if len(np.unique(data.y_train)) < 2:
        raise ValueError(f"{data.name} has one class to train on; a classifier needs two or more")
    validation, flip, probing = _validation(data, search), False, 0.0
    if any(recipe.may_flip for recipe in recipes):
        start = time.perf_counter()
        flip = _flips_help(validation, search.seed, tasks("trying mirror images"))
        probing = time.perf_counter() - start
    embedding = _embed(data, recipes[0].estimator.features, tasks)
    results = []
    for recipe in recipes:
        if recipe.may_flip:
            recipe = replace(recipe, estimator=clone(recipe.estimator).set_params(flip=flip))
        progress = tasks(f"{recipe.model} on {recipe.features}")
        result = _fit(data, recipe, validation, search, progress)
        seconds = result.fit_seconds + embedding + probing * recipe.may_flip
        results.append(replace(result, fit_seconds=seconds))
    run = Run(data, search.seed, results)
    _describe_source(run.results[run.best].model, data)
    return run


def _describe_source(model: Model, data: Dataset) -> None:
    """What `evaluate` and `predict` need to read such data again, and to leave out seen rows."""
    if data.columns:
        model.feature_names_in_ = np.array(data.columns, object)
    model.label_ = data.label
    if data.test_rows is not None and data.X_test is not None:
        model.seen_ = np.setdiff1d(row_digests(data.X_train), row_digests(data.X_test))


def _fit(
    data: Dataset, recipe: Recipe, validation: Validation, search: Search, progress: Progress
) -> Result:
    sweep, start = search.sweep(recipe).set_params(cv=validation.cv), time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore", category=FitFailedWarning):
            sweep.fit(*validation.arrays, groups=validation.groups, progress=progress)
    except KeyboardInterrupt:
        raise Interrupted(ranked_trials(sweep)) from None
    model = scored = sweep.best_estimator_
    assert isinstance(scored, Model)
    if validation.retrain:
        model = clone(scored).fit(data.X_train, data.classes[data.y_train])
    seconds = time.perf_counter() - start
    assert isinstance(model, Model)
    train_accuracy = None
    if not isinstance(scored.classifier, KNNClassifier):  # which has every training row by heart
        X, labels = validation.arrays[:2]
        some = sample_rows(range(len(X)), TRAIN_ACCURACY_ROWS, search.seed)
        train_accuracy = float(np.mean(scored.predict(X[some]) == labels[some]))
    history = getattr(scored.classifier_, "history_", {})
    test = score(model, data, "test")
    return Result(recipe, model, ranked_trials(sweep), history, train_accuracy, test, seconds)


def _embed(data: Dataset, features: object, tasks: Tasks) -> float:
    """Fill the cache of pretrained features, where there is a bar to watch; returns the seconds."""
    if not isinstance(features, Pretrained):
        return 0.0
    start, seconds = time.perf_counter(), 0.0
    fitted = clone(features).fit(data.X_train[:1])
    for part, (X, _) in data.parts.items():
        out = np.empty((len(X), fitted.width), np.float32)
        fitted.fill(X, out, tasks(f"embedding {part} images"))
        seconds = seconds if part == "test" else time.perf_counter() - start
    return seconds


def _validation(data: Dataset, search: Search) -> Validation:
    X, labels = data.X_train, data.classes[data.y_train]
    if search.contiguous:
        return Validation((X, labels), KFold(search.folds or 5))
    if search.folds:
        return Validation((X, labels), search.folds, data.groups)
    if data.X_val is not None:
        return Validation((X, labels, data.X_val, data.classes[data.y_val]))
    share = min(VAL_SHARE, max(MOST_VAL_ROWS, 5 * len(data.classes)) / len(X))
    rows, val = split(data.y_train, share, search.seed, data.groups)
    return Validation((X[rows], labels[rows], X[val], labels[val]), retrain=share == VAL_SHARE)


def _flips_help(validation: Validation, seed: int, progress: Progress) -> bool:
    """Train a small net with flips and without. They are used unless they cost a standard error."""
    X, labels, X_val, val_labels = validation.arrays
    some = sample_rows(range(len(X)), PROBE_ROWS, seed)
    probe = flip_probe(Problem(len(some), X.shape[1:], len(np.unique(labels)), seed=seed))
    sweep = Sweep(probe, {"flip": [False, True]})
    sweep.fit(X[some], labels[some], X_val, val_labels, progress=progress)
    without, with_flips = sweep.cv_results_["mean_test_score"]
    return bool(with_flips >= without - math.sqrt(without * (1 - without) / len(X_val)))
