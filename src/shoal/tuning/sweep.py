"""The one way in which shoal tunes."""

import hashlib
import json
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from shoal.checks import check_count
from shoal.compute.devices import resident
from shoal.data.dataset import fingerprint
from shoal.estimators import Model
from shoal.estimators.base import Classifier
from shoal.estimators.examples import checked_examples
from shoal.estimators.model import copy_input_description
from shoal.progress import Progress, silent
from shoal.tuning.folds import Fold, make_folds
from shoal.tuning.grid import Grid, configured, settings_of
from shoal.tuning.log import TrialLog
from shoal.tuning.race import Race, rung_ends
from shoal.tuning.results import tabulate
from shoal.tuning.stacks import changed_settings, default_budget
from shoal.tuning.workers import Workers


class Sweep(ClassifierMixin, BaseEstimator):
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
        random_state: int = 0,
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
        settings, models = self.trials()
        if X_val is not None and (self.cv is not None or groups is not None):
            raise ValueError("give either a validation set or cv and groups, not both")
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        train, val = checked_examples(self, X, y, X_val, y_val)
        cv = 5 if self.cv is None else self.cv
        folds = [(train, val)] if val else make_folds(train, cv, groups, self.random_state)
        ends = rung_ends(len(models), self.halving)
        budget = int(self.stack_bytes or default_budget(models))
        with TemporaryDirectory(prefix="shoal-") as scratch, resident():
            identity = self._identity(models, folds) if self.log else {}
            if self.stack_bytes:  # or else the logged one holds
                identity["stack_bytes"] = budget
            log = TrialLog(Path(self.log or Path(scratch, "trials.jsonl")), identity, budget)
            race = Race(models, folds, self, ends, log, Workers(self.n_jobs))
            try:
                race.run(progress)
            finally:
                self._summarise(tabulate(race, settings))
            self._report_failures()
            best = race.as_trained(self.best_index_) if val else clone(models[self.best_index_])
            copy_input_description(self, best)
            if not val:
                best.fit_examples(train, None)
        self.best_estimator_ = best if isinstance(self.estimator, Model) else best.classifier_
        copy_input_description(self, self.best_estimator_)
        return self

    def trials(self) -> tuple[list[dict[str, Any]], list[Model]]:
        """The settings and their models. Any mistake in them is raised here, before any work."""
        if self.stack_bytes is not None:
            check_count("stack_bytes", self.stack_bytes)
        check_count("random_state", self.random_state, least=0)
        model = Model.around(self.estimator)
        settings = settings_of(self.grid, self.n_iter, self.random_state)
        models = [configured(model, setting) for setting in settings]
        if model is not self.estimator and (steps := set(vars(model)) & set().union(*settings)):
            raise ValueError(f"to tune {steps.pop()}, sweep a Model(classifier)")
        return settings, models

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.predict(X)

    @available_if(
        lambda self: hasattr(getattr(self, "best_estimator_", self.estimator), "predict_proba")
    )
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.predict_proba(X)

    @property
    def classes_(self) -> np.ndarray:
        return self.best_estimator_.classes_

    def _identity(self, models: Sequence[Model], folds: Sequence[Fold]) -> dict[str, Any]:
        train, val = folds[0]
        arrays = [train.X, train.y, train.classes, *([] if val.held_out else [val.X, val.y])]
        settings = json.dumps([changed_settings(model) for model in models], default=repr)
        return {
            "data": fingerprint(arrays),
            "folds": fingerprint(part.rows for fold in folds for part in fold),
            "settings": hashlib.sha256(settings.encode()).hexdigest()[:32],
            "halving": bool(self.halving),
        }

    def _summarise(self, results: dict[str, Any]) -> None:
        self.cv_results_ = results
        best = int(results["rank_test_score"].argmin())
        if results["trained"][best]:
            self.best_index_, self.best_params_ = best, results["params"][best]
            self.best_score_ = float(results["mean_test_score"][best])

    def _report_failures(self) -> None:
        errors = [error for error in self.cv_results_["error"] if error]
        if self.cv_results_["trained"].max() < 1:
            raise ValueError(f"no setting finished: {errors[0]}")
        if errors:
            causes = "; ".join(list(dict.fromkeys(errors))[:3])
            count = f"{len(errors)} of {len(self.cv_results_['params'])} settings"
            warnings.warn(f"{count} were dropped: {causes}", FitFailedWarning, stacklevel=3)
