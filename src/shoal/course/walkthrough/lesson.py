"""The data of a walk through the course, and the settings that suit it."""

import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from shoal.course.data import centred, course_split
from shoal.course.walkthrough.findings import Accuracies, Findings, Row, noise
from shoal.data.dataset import PARTS, Dataset
from shoal.estimators import PCA, Model, NetClassifier
from shoal.features.scaling import moments
from shoal.progress import Tasks
from shoal.workflows.parts import Search
from shoal.workflows.problem import Problem
from shoal.workflows.recipes import Recipe
from shoal.workflows.results import Result, Run
from shoal.workflows.train import train

CIFAR_VARIANCE = 1.2e7  # summed over the pixels; the course's rates assume it
BATCH = 200
LEAST_STEPS = 400
MOST_TIMINGS, TIMING_SECONDS = 5, 0.5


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
        self.findings = Findings(self.is_cifar)
        self.n_val, self.n_test = len(self.split["y_val"]), len(self.split["y_test"])
        self.examples = "images" if self.is_image else "rows"
        self.inputs = "pixels" if self.is_image else "columns"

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

    def adamw_net(self, hidden: int, epochs: int) -> NetClassifier:
        """AdamW with warm-up and decay, for the experiments that go past the course's settings."""
        epochs = max(epochs, self.course_settings(epochs)["epochs"] // 2)
        net = NetClassifier(hidden, learning_rate=3e-3, scaling="global", keep_best=False)
        return net.set_params(epochs=epochs, batch_size=BATCH, random_state=self.seed)

    def pca(self, whiten: float = 0.7) -> PCA:
        return PCA(min(128, max(self.X[0].size // 2, 1)), whiten=whiten, solver="sampled")

    def fit(
        self,
        name: str,
        model: Model,
        grid: dict[str, Any] | None = None,
        features: str = "pixels",
    ) -> Result:
        """Tune on the validation set, and list the winner in the results."""
        recipe = Recipe(name, features, model, grid or {})
        (result,) = train(self.data, [recipe], Search(self.seed), self.tasks).results
        self.results.append(result)
        return result

    def experiment(
        self, model: Model, grid: dict[str, Any] | None = None, rows: int | None = None
    ) -> Result:
        """Tune on the validation set with so many training rows, for a comparison.

        The rows are drawn at random, since the first ones may all come from one source.
        """
        drawn = np.random.default_rng(self.seed).permutation(len(self.X))[:rows]
        data = self.data.with_rows(train=self.data.rows["train"].subset(np.sort(drawn)))
        recipe = Recipe("net", "pixels", model, grid or {})
        return train(data, [recipe], Search(self.seed)).results[0]

    def accuracy_rows(self, name: str, result: Result, on_cifar: float | None = None) -> list[Row]:
        accuracy = self.findings.accuracy
        return [
            accuracy(f"{name}: validation accuracy", result.val_accuracy, self.n_val, on_cifar),
            accuracy(f"{name}: test accuracy", result.test.accuracy, self.n_test, on_cifar),
        ]

    def noise(self, val_accuracy: float) -> float:
        return noise(val_accuracy, self.n_val)

    @property
    def run(self) -> Run:
        best = int(np.argmax([result.val_accuracy for result in self.results]))
        return Run(self.data, Search(self.seed), self.results, tied=[best])


def accuracies(result: Result) -> Accuracies:
    assert result.train_accuracy is not None
    return Accuracies(result.train_accuracy, result.val_accuracy)


def loss_by_epoch(result: Result, epochs: int) -> np.ndarray:
    """Each epoch's mean loss, which is smooth because every epoch sees nearly the same rows."""
    return result.history["loss"].reshape(epochs, -1).mean(axis=1)


def timed[Value](function: Callable[[], Value]) -> tuple[Value, float]:
    """Its value, and its best time. The first call loads and compiles code, so it is not timed."""
    value = function()
    seconds: list[float] = []
    while len(seconds) < MOST_TIMINGS and sum(seconds) < TIMING_SECONDS:
        start = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start)
    return value, min(seconds)
