"""The data of a walk through the course, the rates that suit it, and what has been found."""

import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from shoal.course.data import centred, course_split
from shoal.data.dataset import PARTS, Dataset
from shoal.estimators import Model, NetClassifier
from shoal.features.scaling import moments
from shoal.progress import Tasks
from shoal.report.tables import Table
from shoal.workflows.recipes import Problem, Recipe
from shoal.workflows.results import Result, Run
from shoal.workflows.train import Search, train

CIFAR_VARIANCE = 1.2e7  # summed over the pixels; the course's rates assume it
BATCH = 200
LEAST_STEPS = 400

Value = TypeVar("Value")
Row = tuple[str, str, str, str]


class Lesson:
    def __init__(self, source: Dataset, seed: int, tasks: Tasks) -> None:
        self.source, self.seed, self.tasks = source, seed, tasks
        self.split = course_split(source)
        parts = {part: (self.split[f"X_{part}"], self.split[f"y_{part}"]) for part in PARTS}
        self.data = Dataset.of(source.name, source.classes, parts)
        self.X, self.y = self.split["X_train"], self.split["y_train"]
        if len(self.X) < 50:
            raise ValueError(f"the course needs 50 training rows or more, not {len(self.X)}")
        self.shape, self.n_classes = self.X.shape[1:], len(source.classes)
        self.is_image = Problem(len(self.X), self.shape, self.n_classes).is_image
        # The published figures apply to CIFAR-10 in its official order, and to nothing else.
        official = source.y_train[:5].tolist() == [6, 9, 9, 4, 1]
        self.is_cifar = official and source.X_train.shape == (50_000, 32, 32, 3)
        self.results: list[Result] = []
        self.checks: list[dict[str, Any]] = []

    @cached_property
    def centred(self) -> dict[str, np.ndarray]:
        return centred(self.split)

    @cached_property
    def shrink(self) -> float:
        """How many times shorter these rows are than CIFAR-10's, to one digit."""
        some = self.X[:1000].reshape(min(len(self.X), 1000), -1).astype(np.float64)
        variance = moments(some, np.arange(len(some)))[1].sum()
        return float(f"{math.sqrt(CIFAR_VARIANCE / (variance or 1)):.1g}")

    def course_settings(self, epochs: int = 5) -> dict[str, Any]:
        """The course's SGD. A small data set gets more epochs, with the same decay in all."""
        enough = max(epochs, math.ceil(LEAST_STEPS / max(len(self.X) // BATCH, 1)))
        return {
            "optimizer": "sgd",
            "epochs": enough,
            "batch_size": BATCH,
            "lr_decay": 0.95 ** (epochs / enough),
            "scaling": "center",
            "random_state": self.seed,
        }

    def net(self, hidden: int, rate: float, reg: float = 0) -> NetClassifier:
        """The two-layer net that does on this data what these settings do on CIFAR-10.

        Inputs s times shorter, with weights √s times larger in both layers, give the same scores,
        and then a rate s times higher takes the same steps.
        """
        settings = {"learning_rate": rate * self.shrink, "reg": reg / self.shrink}
        scale = 1e-3 * math.sqrt(self.shrink)
        return NetClassifier(hidden, weight_scale=scale, **settings, **self.course_settings())  # type: ignore[arg-type]

    def fit(
        self,
        name: str,
        model: Model,
        grid: dict[str, Any] | None = None,
        features: str = "pixels",
        rows: int | None = None,
        keep: bool = True,
    ) -> Result:
        """Tune on the validation set with the first `rows` rows; `keep` lists it in the results."""
        data = self.data.with_rows(train=self.data.rows["train"].subset(slice(rows)))
        recipe = Recipe(name, features, model, grid or {})
        (result,) = train(data, [recipe], Search(self.seed), self.tasks).results
        if keep:
            self.results.append(result)
        return result

    def check(
        self, name: str, value: Any, shown: str, expected: str = "", ok: object = None
    ) -> Row:
        """Record a finding, and return its row in a table. `ok` is None if nothing is expected."""
        passed = None if ok is None else bool(ok)
        self.checks.append({"name": name, "value": value, "expected": expected, "passed": passed})
        return name, shown, expected, {None: "", True: "ok", False: "DIFFERS"}[passed]

    def accuracy(self, name: str, value: float, about: float | None = None) -> Row:
        """On CIFAR-10 an accuracy may be two standard errors below the course's."""
        if about is None or not self.is_cifar:
            return self.check(name, value, f"{value:.1%}")
        return self.check(
            name, value, f"{value:.1%}", f"about {about:.0%} or more", value > about - 0.032
        )

    @property
    def verdict(self) -> str:
        outcomes = [check["passed"] for check in self.checks if check["passed"] is not None]
        scope = (
            "" if self.is_cifar else " The course's accuracies are for CIFAR-10, and are left out."
        )
        return f"{sum(outcomes)} of {len(outcomes)} results are as the course expects.{scope}"

    @property
    def run(self) -> Run:
        return Run(self.data, self.seed, self.results)


def findings(rows: list[Row], title: str = "") -> Table:
    return Table(("", ">found", ">expected", ""), rows, title=title)


def timed(function: Callable[[], Value]) -> tuple[Value, float]:
    start = time.perf_counter()
    return function(), time.perf_counter() - start
