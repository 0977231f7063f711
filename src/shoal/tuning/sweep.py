"""The one way in which shoal tunes."""

import hashlib
import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.metaestimators import available_if

from shoal.checks import check_count, check_seed
from shoal.compute.devices import resident
from shoal.compute.randomness import seed_from
from shoal.data import splits
from shoal.data.rows import Rows, fingerprint
from shoal.estimators import Model
from shoal.estimators.base import Classifier
from shoal.estimators.front import Estimator, training_rows
from shoal.inputs.spec import InputSpec
from shoal.progress import Progress, silent
from shoal.tuning.grid import Grid, changed_settings, configured, settings_of, settle_seeds
from shoal.tuning.log import TrialLog, written_by_first_release
from shoal.tuning.results import tabulate
from shoal.tuning.search import GridSearch
from shoal.tuning.sharing import Cache, Fold
from shoal.tuning.stacks import default_budget
from shoal.tuning.workers import Workers


class _Candidates(NamedTuple):
    settings: list[dict[str, Any]]
    models: list[Model]  # one for each
    seed: int  # of the draws and the folds


def _winner_has(method: str) -> Any:
    def check(sweep: "Sweep") -> bool:
        return hasattr(getattr(sweep, "best_estimator_", sweep.estimator), method)

    return available_if(check)


class Sweep(ClassifierMixin, Estimator):
    """Find the best of a `grid` of settings for a shoal classifier or `Model`.

    Settings are scored on the validation set given to `fit`, or else by `cv`: a number of
    stratified folds (5 by default) or any scikit-learn splitter. `n_iter` draws that many random
    settings, and lets the grid hold SciPy distributions. `halving` stops the losers early. With a
    `log` file, an interrupted sweep resumes. `stack_bytes` bounds the memory of each stack, and
    `n_jobs` how many run at once. See `docs/tuning.md`.
    """

    def __init__(
        self,
        estimator: Classifier | Model,
        grid: Grid,
        *,
        cv: Any = None,
        n_iter: int | None = None,
        halving: bool = False,
        log: str | os.PathLike[str] | None = None,
        n_jobs: int | None = None,
        stack_bytes: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.cv = cv
        self.n_iter = n_iter
        self.halving = halving
        self.log = log
        self.n_jobs = n_jobs
        self.stack_bytes = stack_bytes
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Score every setting. After folds, the winner is trained again on all the rows.

        If interrupted, `cv_results_` and `best_params_` describe what had finished.
        """
        self._forget()
        candidates = self._candidates()
        if X_val is not None and (self.cv is not None or groups is not None):
            raise ValueError("give either a validation set or cv and groups, not both")
        train, val = training_rows(X, y, X_val, y_val)
        if groups is not None:
            train = replace(train, groups=np.asarray(groups))
        self._search(candidates, train, val, progress, cache=None)
        if errors := [error for error in self.cv_results_["error"] if error]:
            causes = "; ".join(list(dict.fromkeys(errors))[:3])
            count = f"{len(errors)} of {len(self.cv_results_['params'])} settings"
            warnings.warn(f"{count} were dropped: {causes}", FitFailedWarning, stacklevel=2)
        return self

    def fit_rows(
        self,
        train: Rows,
        val: Rows | None,
        progress: Progress = silent,
        cache: Cache | None = None,
    ) -> Self:
        """`fit` for checked rows. Preprocessing is taken from `cache`, and left in it."""
        return self._search(self._candidates(), train, val, progress, cache)

    def _search(
        self,
        candidates: _Candidates,
        train: Rows,
        val: Rows | None,
        progress: Progress,
        cache: Cache | None,
    ) -> Self:
        settings, models, seed = candidates
        if val is None:
            positions = self._folds(train, seed)
            folds = [Fold(train.subset(a), train.subset(b), rotating=True) for a, b in positions]
        else:
            positions = [(np.arange(len(train)), np.arange(len(val)))]
            folds = [Fold(train, val, rotating=False)]
        budget = int(self.stack_bytes or default_budget(models))
        with TemporaryDirectory(prefix="shoal-") as scratch, resident():
            identity = self._identity(models, train, val, positions) if self.log else {}
            log = TrialLog(Path(self.log or Path(scratch, "trials.jsonl")), identity, budget)
            released = self.log is not None and written_by_first_release(Path(self.log))
            trained = [_in_floats(model) for model in models] if released else models
            search = GridSearch(trained, folds, self.halving, log, Workers(self.n_jobs), cache)
            try:
                search.run(progress)
            finally:
                self._summarise(tabulate(search, settings))
            if self.cv_results_["trained"].max() < 1:
                error = next(filter(None, self.cv_results_["error"]))
                raise ValueError(f"no setting finished: {error}")
            best = models[self.best_index_]
            predictor = best.train(train) if val is None else search.winner()
        winner = best if isinstance(self.estimator, Model) else best.classifier
        self.best_estimator_ = clone(winner).set_fitted(predictor)
        return self

    def check_settings(self) -> None:
        self._candidates()

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self._fitted("best_estimator_").predict(X)

    @_winner_has("predict_proba")
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return self._fitted("best_estimator_").predict_proba(X)

    @_winner_has("decision_function")
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        return self._fitted("best_estimator_").decision_function(X)

    @property
    def classes_(self) -> np.ndarray:
        return self._fitted("best_estimator_").classes_

    @property
    def spec_(self) -> InputSpec:
        return self._fitted("best_estimator_").spec_

    def _candidates(self) -> _Candidates:
        """Any mistake in the grid is raised here, before any work."""
        if self.stack_bytes is not None:
            check_count("stack_bytes", self.stack_bytes)
        check_seed(self.random_state)
        seed = seed_from(self.random_state)
        model = Model.around(clone(self.estimator, safe=False))
        settings = settings_of(self.grid, self.n_iter, seed)
        models = [configured(model, setting) for setting in settings]
        steps = set(vars(model)) & set().union(*settings)
        if steps and not isinstance(self.estimator, Model):
            raise ValueError(f"to tune {steps.pop()}, sweep a Model(classifier)")
        settle_seeds(models)
        return _Candidates(settings, models, seed)

    def _folds(self, rows: Rows, seed: int) -> list[splits.Split]:
        cv = 5 if self.cv is None else self.cv
        # A log of release 0.1.0 resumes on its folds, in which copies could lie apart.
        released = self.log is not None and written_by_first_release(Path(self.log))
        return splits.folds(rows, cv, seed, copies_together=not released)

    def _identity(
        self,
        models: Sequence[Model],
        train: Rows,
        val: Rows | None,
        positions: Sequence[splits.Split],
    ) -> dict[str, Any]:
        """What a log must agree with. It is part of the log's format."""
        data: list[np.ndarray | Rows] = [train, train.labels, train.classes]
        if val is not None:
            data += [val, val.labels]
        if self.log is not None and written_by_first_release(Path(self.log)):
            models = [_with_float32_as_default(model) for model in models]
        settings = json.dumps([changed_settings(model) for model in models], default=repr)
        identity = {
            "data": fingerprint(data),
            "folds": fingerprint(side for pair in positions for side in pair),
            "settings": hashlib.sha256(settings.encode()).hexdigest()[:32],
            "halving": bool(self.halving),
        }
        # Without a budget of the user's, the logged one holds.
        return identity | {"stack_bytes": int(self.stack_bytes)} if self.stack_bytes else identity

    def _summarise(self, results: dict[str, Any]) -> None:
        self.cv_results_ = results
        best = int(results["rank_test_score"].argmin())
        if results["trained"][best]:
            self.best_index_, self.best_params_ = best, results["params"][best]
            self.best_score_ = float(results["mean_test_score"][best])


def _in_floats(model: Model) -> Model:
    """The weights in a log of release 0.1.0 belong to axes and features that were not rounded."""
    if getattr(model.classifier, "precision", None) != "auto":
        return model
    return clone(model).set_params(classifier__precision="float32")


def _with_float32_as_default(model: Model) -> Model:
    """A log leaves defaults out of its settings, and release 0.1.0's precision was "float32"."""
    if getattr(model.classifier, "precision", None) != "float32":
        return model
    return clone(model).set_params(classifier__precision="auto")
