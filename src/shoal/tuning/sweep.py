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
from sklearn.metrics import get_scorer
from sklearn.utils.metaestimators import available_if

from shoal.checks import check_count, check_seed
from shoal.compute.devices import resident
from shoal.compute.randomness import seed_from
from shoal.data import splits
from shoal.data.rows import Rows, fingerprint
from shoal.estimators import Model, Pretrained
from shoal.estimators.base import Classifier
from shoal.estimators.front import Estimator, training_rows
from shoal.estimators.scoring import Verdicts, check_scoring
from shoal.features.pretrained import resolve
from shoal.inputs.spec import InputSpec
from shoal.predict.predictor import Predictor
from shoal.predict.unknown import with_test_of_backbone
from shoal.progress import Progress, silent
from shoal.tuning import first_release
from shoal.tuning.grid import Grid, changed_settings, configured, settings_of, settle_seeds
from shoal.tuning.log import TrialLog, written_by_first_release
from shoal.tuning.results import tabulate
from shoal.tuning.search import GridSearch
from shoal.tuning.sharing import Cache, Fold, Folds
from shoal.tuning.stacks import default_budget
from shoal.tuning.workers import Workers


class _Candidates(NamedTuple):
    settings: list[dict[str, Any]]
    models: list[Model]  # one for each
    seed: int  # of the draws and the folds


class Finished(NamedTuple):
    """A setting that trained to the end."""

    setting: dict[str, Any]
    model: Model  # not fitted
    verdicts: Verdicts | None  # None where only a log knew the trial, unless it is the best
    predictor: Predictor | None = None  # the best's, on a validation set


def _winner_has(method: str) -> Any:
    def check(sweep: Sweep) -> bool:
        return hasattr(getattr(sweep, "best_estimator_", sweep.estimator), method)

    return available_if(check)


class Sweep(ClassifierMixin, Estimator):
    """Find the best of a `grid` of settings for a shoal classifier or `Model`.

    Settings get their `scoring` on the validation set given to `fit`, or else by `cv`: a number of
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
        scoring: str = "accuracy",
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
        self.scoring = scoring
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
        sample_weight: ArrayLike | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Score every setting. After folds, the winner is trained again on all the rows.

        If interrupted, `cv_results_` and `best_params_` describe what had finished.
        """
        self._forget()
        candidates = self._candidates()
        if X_val is not None and (self.cv is not None or groups is not None):
            raise ValueError("give either a validation set or cv and groups, not both")
        train, val = training_rows(X, y, X_val, y_val, sample_weight)
        if groups is not None:
            train = replace(train, groups=np.asarray(groups))
        with resident():
            best = self._search(candidates, self.folds(train, val, candidates.seed), progress)[0]
            if best.predictor:
                predictor = with_test_of_backbone(best.predictor, train)
            else:
                predictor = best.model.train(train)
        winner = best.model if isinstance(self.estimator, Model) else best.model.classifier
        self.best_estimator_ = clone(winner).set_fitted(predictor)
        if errors := [error for error in self.cv_results_["error"] if error]:
            causes = "; ".join(list(dict.fromkeys(errors))[:3])
            count = f"{len(errors)} of {len(self.cv_results_['params'])} settings"
            warnings.warn(f"{count} were dropped: {causes}", FitFailedWarning, stacklevel=2)
        return self

    def folds(self, train: Rows, val: Rows | None, seed: int) -> Folds:
        """The validation set, or else `cv`'s folds of checked rows."""
        if val is not None:
            positions = [(np.arange(len(train)), np.arange(len(val)))]
            return Folds(train, val, positions, [Fold(train, val, False, self.scoring)])
        # A log of release 0.1.0 resumes on its folds, in which copies could lie apart.
        together = not self._resumes_first_release
        positions = splits.folds(train, 5 if self.cv is None else self.cv, seed, together)
        each = [Fold(train.subset(a), train.subset(b), True, self.scoring) for a, b in positions]
        return Folds(train, None, positions, each)

    def compare(
        self, folds: Folds, progress: Progress = silent, cache: Cache | None = None
    ) -> list[Finished]:
        """The settings that finished, the best first, for a caller that makes its own choice.

        Nothing is trained again on all the rows. Preprocessing is kept in `cache`.
        """
        return self._search(self._candidates(), folds, progress, cache, with_verdicts=True)

    def _search(
        self,
        candidates: _Candidates,
        folds: Folds,
        progress: Progress,
        cache: Cache | None = None,
        with_verdicts: bool = False,
    ) -> list[Finished]:
        settings, models, _ = candidates
        identity = self._identity(models, folds) if self.log else {}
        searched = models
        if self._resumes_first_release:
            models = [first_release.as_trained(model) for model in models]
            searched = [first_release.as_searched(model) for model in models]
        budget = int(self.stack_bytes or default_budget(models))
        with TemporaryDirectory(prefix="shoal-") as scratch, resident():
            log = TrialLog(Path(self.log or Path(scratch, "trials.jsonl")), identity, budget)
            workers = Workers(self.n_jobs)
            search = GridSearch(
                searched, folds.each, self.halving, log, workers, cache, with_verdicts
            )
            try:
                with workers.keeping_data():
                    search.run(progress)
            finally:
                self._summarise(results := tabulate(search, settings))
            if results["trained"].max() < 1:
                raise ValueError(f"no setting finished: {next(filter(None, results['error']))}")
            ranked = np.argsort(results["rank_test_score"], kind="stable").tolist()
            best, *others = [i for i in ranked if results["trained"][i] == 1]
            verdicts = search.verdicts(best) if with_verdicts else None
            predictor = None if folds.val is None else search.winner()
            return [
                Finished(settings[best], models[best], verdicts, predictor),
                *(Finished(settings[i], models[i], search.verdicts_at_hand(i)) for i in others),
            ]

    def check_settings(self) -> None:
        self._candidates()

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The winner's `scoring`."""
        winner = self._fitted("best_estimator_")
        return float(get_scorer(self.scoring)(winner, X, y, sample_weight=sample_weight))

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
        check_scoring(self.scoring, all(hasattr(model, "predict_proba") for model in models))
        settle_seeds(models)
        return _Candidates(settings, models, seed)

    @property
    def _resumes_first_release(self) -> bool:
        return self.log is not None and written_by_first_release(Path(self.log))

    def _identity(self, models: Sequence[Model], folds: Folds) -> dict[str, Any]:
        """What a log must agree with. It is part of the log's format."""
        train, val, positions, _ = folds
        data: list[np.ndarray | Rows] = [train, train.labels, train.classes]
        if val is not None:
            data += [val, val.labels]
        if train.weights is not None:
            data += [train.weights]
        if self._resumes_first_release:
            models = [first_release.as_logged(model) for model in models]
        described = [changed_settings(model) for model in models]
        scoring = [] if self.scoring == "accuracy" else [self.scoring]
        settings = json.dumps([*described, *scoring], default=repr)
        identity: dict[str, Any] = {
            "data": fingerprint(data),
            "folds": fingerprint(side for pair in positions for side in pair),
            "settings": hashlib.sha256(settings.encode()).hexdigest()[:32],
            "halving": bool(self.halving),
        }
        kinds = (kind for model in models for kind in model.kinds)
        backbones = {kind.backbone for kind in kinds if isinstance(kind, Pretrained)}
        if backbones and not self._resumes_first_release:
            identity["backbones"] = sorted(" ".join(resolve(each)[1:]) for each in backbones)
        # Without a budget of the user's, the logged one holds.
        return identity | {"stack_bytes": int(self.stack_bytes)} if self.stack_bytes else identity

    def _summarise(self, results: dict[str, Any]) -> None:
        self.cv_results_ = results
        best = int(results["rank_test_score"].argmin())
        if results["trained"][best]:
            self.best_index_, self.best_params_ = best, results["params"][best]
            self.best_score_ = float(results["mean_test_score"][best])
