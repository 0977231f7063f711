"""The main job: tune each recipe on validation data, test its winner, and keep the best."""

import platform
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import KFold

from shoal import __version__
from shoal.arrays import fingerprint
from shoal.data import Dataset
from shoal.data.splits import copy_ids, split
from shoal.estimators import Model, save_model
from shoal.progress import Tasks, no_tasks
from shoal.tuning import Sweep
from shoal.tuning.stacks import changed_settings
from shoal.workflows.outputs import MODEL, write_results
from shoal.workflows.recipes import Recipe

VAL_SHARE, MOST_VAL_ROWS = 0.2, 2000


@dataclass(frozen=True)
class Search:
    """How each recipe's grid is searched."""

    seed: int = 0
    folds: int | None = None  # None for one validation set
    contiguous: bool = False
    draws: int | None = None
    halving: bool = False
    log: Path | None = None


@dataclass(frozen=True)
class Result:
    """One recipe's winner."""

    recipe: Recipe
    params: dict[str, Any]
    val_accuracy: float
    test_accuracy: float
    fit_seconds: float
    trials: list[dict[str, Any]]

    def as_json(self) -> dict[str, Any]:
        names = {"model": self.recipe.model, "features": self.recipe.features}
        return names | {name: value for name, value in vars(self).items() if name != "recipe"}


@dataclass
class Run:
    data: Dataset
    search: Search
    results: list[Result] = field(default_factory=list)
    best: int = 0
    model: Model | None = None  # the best result's; the others are let go


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a sweep, with the trials that had been scored."""

    def __init__(self, trials: list[dict[str, Any]]) -> None:
        self.trials = trials


def train(data: Dataset, recipes: Sequence[Recipe], search: Search, tasks: Tasks = no_tasks) -> Run:
    """Test data is only ever scored: every choice is made on validation data."""
    if len(np.unique(data.y_train)) < 2:
        raise ValueError(f"{data.name} has one class to train on; a classifier needs two or more")
    run = Run(data, search)
    arrays, cv, groups = _validation(data, search)
    for recipe in recipes:
        sweep = sweep_of(recipe, search).set_params(cv=cv)
        progress, start = tasks(f"{recipe.model} on {recipe.features}"), time.perf_counter()
        try:
            with warnings.catch_warnings(action="ignore", category=FitFailedWarning):
                sweep.fit(*arrays, groups=groups, progress=progress)
        except KeyboardInterrupt:
            raise Interrupted(ranked_trials(sweep)) from None
        seconds, model = time.perf_counter() - start, sweep.best_estimator_
        assert isinstance(model, Model)
        assert data.X_test is not None
        accuracy = float(np.mean(model.predict(data.X_test) == data.classes[data.y_test]))
        params = flat_settings(model) | _plain(sweep.best_params_)
        result = Result(recipe, params, sweep.best_score_, accuracy, seconds, ranked_trials(sweep))
        if not run.results or result.val_accuracy > run.results[run.best].val_accuracy:
            run.best, run.model = len(run.results), model
        run.results.append(result)
    return run


def sweep_of(recipe: Recipe, search: Search) -> Sweep:
    return Sweep(
        recipe.estimator,
        recipe.grid,
        n_iter=search.draws,
        halving=search.halving,
        log=search.log,
        random_state=search.seed,
    )


def save_run(run: Run, folder: Path) -> dict[str, Any]:
    """Write the run's files, and return the content of results.json, which is written last."""
    assert run.model is not None
    save_model(run.model, folder / MODEL)
    results = {
        "results": [result.as_json() for result in run.results],
        "best": run.best,
        "seed": run.search.seed,
        **provenance(run.data),
    }
    write_results(folder, results)
    return results


def provenance(data: Dataset) -> dict[str, Any]:
    """What it takes to repeat a result: the data's fingerprint, and the versions."""
    versions = {"shoal": __version__, "python": platform.python_version()}
    return {
        "data": {
            "name": data.name,
            "rows": {part: len(y) for part, (_, y) in data.parts.items()},
            "shape": data.X_train.shape[1:],
            "classes": data.classes.tolist(),
            "fingerprint": fingerprint(array for pair in data.parts.values() for array in pair),
        },
        "versions": versions | {name: version(name) for name in ("numpy", "numba", "scikit-learn")},
    }


def _validation(data: Dataset, search: Search) -> tuple[tuple[np.ndarray, ...], Any, Any]:
    """The arrays, `cv` and `groups` of a sweep."""
    X, labels = data.X_train, data.classes[data.y_train]
    if search.contiguous:
        return (X, labels), KFold(search.folds or 5), None
    if data.X_val is not None and not search.folds:
        return (X, labels, data.X_val, data.classes[data.y_val]), None, None
    groups = copy_ids(X) if X.ndim > 2 else None
    if search.folds:
        return (X, labels), search.folds, groups
    share = min(VAL_SHARE, MOST_VAL_ROWS / len(X))
    rows, val = split(data.y_train, share, search.seed, groups)
    if share == VAL_SHARE:  # rows are scarce, so the winner trains again on all of them
        return (X, labels), [(rows, val)], None
    return (X[rows], labels[rows], X[val], labels[val]), None, None


def ranked_trials(sweep: Sweep) -> list[dict[str, Any]]:
    """The settings that were scored or that failed, the best first."""
    table = getattr(sweep, "cv_results_", None)
    if table is None:
        return []
    folds = [column for name, column in table.items() if name.startswith("split")]
    return [
        {
            "rank": int(table["rank_test_score"][i]),
            "params": _plain(table["params"][i]),
            "val_accuracy": None if table["error"][i] else float(table["mean_test_score"][i]),
            "fold_accuracies": [] if table["error"][i] else [float(fold[i]) for fold in folds],
            "trained": float(table["trained"][i]),
            "error": table["error"][i],
        }
        for i in np.argsort(table["rank_test_score"], kind="stable")
        if table["trained"][i] or table["error"][i]
    ]


def flat_settings(model: Model) -> dict[str, Any]:
    """The settings of all its steps that differ from the defaults."""
    flat: dict[str, Any] = {}
    for name, value in changed_settings(model)[1].items():
        flat |= value[1] if hasattr(getattr(model, name), "get_params") else {name: value}
    return {name: value for name, value in flat.items() if name != "random_state"}


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: changed_settings(value) for name, value in settings.items()}
