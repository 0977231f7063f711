"""What a run found, and its form in results.json."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shoal.data.dataset import Dataset
from shoal.estimators import Model
from shoal.estimators.scoring import Verdicts
from shoal.report.scores import Scores, Z, interval
from shoal.tuning.grid import changed_settings
from shoal.workflows.parts import Search
from shoal.workflows.provenance import provenance
from shoal.workflows.recipes import Recipe


@dataclass(frozen=True)
class Result:
    """One recipe's winner."""

    recipe: Recipe
    model: Model
    trials: list[dict[str, Any]]  # the chosen one first; none if there was nothing to validate on
    verdicts: Verdicts | None  # of the chosen one
    refit: bool  # whether `model` trained again on all the rows, after its setting was scored
    history: dict[str, np.ndarray]  # of the training that was validated
    training: Scores | None  # on a sample of its training rows; kNN has those by heart
    tested: Scores | None  # None if the rows were too few to hold any out
    fit_seconds: float

    @property
    def train_accuracy(self) -> float | None:
        return self.training.accuracy if self.training else None

    @property
    def test(self) -> Scores:
        """For callers whose data has a test split."""
        assert self.tested
        return self.tested

    @property
    def val_accuracy(self) -> Any:
        """None without validation."""
        return self.trials[0]["val_accuracy"] if self.trials else None

    @property
    def val_score(self) -> Any:
        return self.trials[0]["val_score"] if self.trials else None

    @property
    def features(self) -> str:
        return self.recipe.features_name(self.model.spec_.shape)

    @property
    def label(self) -> str:
        return f"{self.recipe.model} on {self.features}"

    @property
    def params(self) -> dict[str, Any]:
        """The settings that were tuned, and all others that differ from the defaults."""
        flat: dict[str, Any] = {}
        for name, value in changed_settings(self.model)[1].items():
            flat |= value[1] if name in ("classifier", "pca") else {name: value}
        flat.pop("random_state", None)
        return flat | (self.trials[0]["params"] if self.trials else self.recipe.usual)

    def as_json(self) -> dict[str, Any]:
        net = self.model.predictor().classifier
        calibrated = net.score_kind == "probability"
        return {
            "model": self.recipe.model,
            "features": self.recipe.features,
            "params": self.params,
            "train_accuracy": self.train_accuracy,
            "val_accuracy": self.val_accuracy,
            "val_score": self.val_score,
            "refit": self.refit,
            "temperature": getattr(net, "temperature", None) if calibrated else None,
            **self._test_as_json(),
            "fit_seconds": self.fit_seconds,
            "trials": self.trials,
        }

    def _test_as_json(self) -> dict[str, Any]:
        test = self.tested
        return {
            "test_rows": len(test.truth) if test else 0,
            "test_accuracy": test and test.accuracy,
            "test_interval": test and interval(test.accuracy, len(test.truth)),
            "balanced_accuracy": test and test.balanced_accuracy,
            "top5_accuracy": test and test.top5_accuracy,
            "thresholds": [each._asdict() for each in test.thresholds] if test else [],
        }


@dataclass(frozen=True)
class Run:
    data: Dataset
    search: Search
    results: list[Result]
    tied: list[int]  # the results that did best on validation data, or as well but for noise
    shared_seconds: dict[str, float] = field(default_factory=dict)  # of work for several results

    @property
    def best(self) -> int:
        return self.tied[preferred([self.results[i].recipe for i in self.tied])]

    @property
    def majority_share(self) -> float:
        """Of the training rows: the accuracy of always naming the largest class."""
        return float(np.bincount(self.data.y_train).max() / len(self.data.y_train))

    def as_json(self) -> dict[str, Any]:
        return {
            "results": [result.as_json() for result in self.results],
            "best": self.best,
            "tied": sorted(self.tied),
            "score": self.search.score,
            "folds": self.search.folds,
            "majority_share": self.majority_share,
            "shared_seconds": self.shared_seconds,
            "seed": self.search.seed,
            **provenance(self.data),
        }


def preferred(equally_good: Sequence[Recipe]) -> int:
    """Softmax, which is small and quick, and whose scores are probabilities; or else the first."""
    return next((i for i, recipe in enumerate(equally_good) if recipe.model == "softmax"), 0)


def tied_for_best(results: list[Result]) -> list[int]:
    """Of results on the same validation rows: the best, and then those within its noise."""
    scored = [(i, result.verdicts) for i, result in enumerate(results) if result.verdicts]
    if not scored:
        return list(range(len(results)))
    scored.sort(key=lambda pair: -pair[1].score)
    return [i for i, verdicts in scored if verdicts.lag_behind(scored[0][1]) <= Z]
