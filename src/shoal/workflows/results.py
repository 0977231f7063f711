"""What a run found, and its form in results.json."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.data.dataset import Dataset
from shoal.estimators import Model
from shoal.report.scores import Scores, interval
from shoal.tuning import Sweep
from shoal.tuning.grid import changed_settings
from shoal.workflows.provenance import provenance
from shoal.workflows.recipes import Recipe


@dataclass(frozen=True)
class Result:
    """One recipe's winner."""

    recipe: Recipe
    model: Model
    trials: list[dict[str, Any]]  # the best first
    history: dict[str, np.ndarray]  # of the training that was validated
    train_accuracy: float | None
    test: Scores
    fit_seconds: float

    @property
    def val_accuracy(self) -> float:
        return self.trials[0]["val_accuracy"]

    @property
    def features(self) -> str:
        """For people: a table's columns are not pixels."""
        given = self.recipe.features == "pixels" and len(self.model.spec_.shape) == 1
        return "columns" if given else self.recipe.features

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
        return flat | self.trials[0]["params"]

    def as_json(self) -> dict[str, Any]:
        return {
            "model": self.recipe.model,
            "features": self.recipe.features,
            "params": self.params,
            "train_accuracy": self.train_accuracy,
            "val_accuracy": self.val_accuracy,
            "test_accuracy": self.test.accuracy,
            "test_interval": interval(self.test.accuracy, len(self.test.truth)),
            "fit_seconds": self.fit_seconds,
            "trials": self.trials,
        }


@dataclass(frozen=True)
class Run:
    data: Dataset
    seed: int
    results: list[Result]

    @property
    def best(self) -> int:
        """The first result with the highest validation accuracy."""
        return int(np.argmax([result.val_accuracy for result in self.results]))

    def as_json(self) -> dict[str, Any]:
        results = [result.as_json() for result in self.results]
        return {"results": results, "best": self.best, "seed": self.seed, **provenance(self.data)}


def ranked_trials(sweep: Sweep) -> list[dict[str, Any]]:
    """The settings that were scored or that failed, the best first."""
    table = getattr(sweep, "cv_results_", None)
    if table is None:
        return []
    folds = [column for name, column in table.items() if name.startswith("split")]
    return [
        {
            "rank": int(table["rank_test_score"][i]),
            "params": {name: changed_settings(value) for name, value in table["params"][i].items()},
            "val_accuracy": None if table["error"][i] else float(table["mean_test_score"][i]),
            "fold_accuracies": [] if table["error"][i] else [float(fold[i]) for fold in folds],
            "trained": float(table["trained"][i]),
            "error": table["error"][i],
        }
        for i in np.argsort(table["rank_test_score"], kind="stable")
        if table["trained"][i] or table["error"][i]
    ]
