"""A small experiment for each claim that the course asks its students to reason about."""

from typing import Any

import numpy as np

from shoal import report
from shoal.course.walkthrough.lesson import Lesson, Row, findings
from shoal.course.walkthrough.linear import development_set, first_losses
from shoal.course.walkthrough.nets import modern_net, reducer
from shoal.estimators import KNNClassifier, Model
from shoal.nn.layers import ACTIVATIONS
from shoal.nn.losses import LOSSES
from shoal.report.advice import rate_looks_low
from shoal.report.charts import curves
from shoal.report.page import Picture, Section
from shoal.workflows.results import Result

Evidence = tuple[list[Row], list[Picture]]


def l1_neighbours(lesson: Lesson) -> Evidence:
    """1. L1 neighbours survive a shift or one global scale, but not per-pixel scales or a turn."""
    X = lesson.centred["X_train"][:1100].astype(np.float64)
    raw, count = lesson.X[: len(X)].reshape(len(X), -1).astype(np.float64), len(X) // 11
    half = X.shape[1] // 2
    a, b = raw[:, :half], raw[:, half : 2 * half]
    changes = {
        "less the global mean": (raw - raw.mean(), True),
        "less the per-pixel mean": (raw - raw.mean(axis=0), True),
        "under one scale": (raw / raw.std(), True),
        "standardised per pixel": (X / np.where(X.std(axis=0) > 0, X.std(axis=0), 1), False),
        "with axes turned by 45°": (np.hstack([a + b, a - b, 2**0.5 * raw[:, 2 * half :]]), False),
    }

    def distance_to_neighbour(view: np.ndarray) -> np.ndarray:
        """Measured on the raw rows, so that a tie broken another way is no change."""
        knn = KNNClassifier(1, metric="l1").fit(view[count:], lesson.y[count : len(X)])
        return np.abs(raw[count:][knn.kneighbors(view[:count]).indices[:, 0]] - raw[:count]).sum(1)

    before, rows = distance_to_neighbour(raw), []
    for name, (view, same) in changes.items():
        changed = int(np.sum(~np.isclose(distance_to_neighbour(view), before)))
        expected = "0" if same else "some"
        label = f"neighbours changed, {name}"
        rows.append(
            lesson.check(label, changed, f"{changed} of {count}", expected, same == (not changed))
        )
    return rows, []


def tiny_weights(lesson: Lesson) -> Evidence:
    """2. With tiny weights every class scores alike, which fixes the first loss."""
    return first_losses(lesson), []


def easy_example(lesson: Lesson) -> Evidence:
    """3. A new example beyond the margin adds nothing to the SVM's loss, but does to softmax's."""
    W, X, y = development_set(lesson)
    scores = X @ W
    easy = 3.0 * (np.arange(lesson.n_classes) == 0)
    rows = []
    for name, loss in LOSSES.items():
        after = loss(np.vstack([scores, easy]), np.append(y, 0))[0] * (len(y) + 1)
        added = round(float(after - loss(scores, y)[0] * len(y)), 6) + 0.0
        expected = ("0", added == 0) if name == "svm" else ("above 0", added > 0)
        rows.append(
            lesson.check(f"{name}: added to the summed loss", added, f"{added:.3f}", *expected)
        )
    return rows, []


def vanishing_gradients(lesson: Lesson) -> Evidence:
    """4. Sigmoid's gradient vanishes at both ends and ReLU's below zero; leaky ReLU's does not."""
    x, rows, slopes = np.linspace(-10, 10, 400), [], {}
    for name, expected in (("sigmoid", 2), ("relu", 1), ("leaky_relu", 0)):
        forward, backward = ACTIVATIONS[name]
        slopes[name] = backward(np.ones_like(x), forward(x)[1])
        ends = slopes[name][[0, -1]].tolist()
        words = ("neither vanishes", "the first vanishes", "both vanish")[expected]
        ok = sum(slope < 1e-3 for slope in ends) == expected
        shown = ", ".join(f"{slope:.2g}" for slope in ends)
        rows.append(lesson.check(f"{name}: slope at −10, 10", ends, shown, words, ok))
    reading = (
        "Where a curve lies on zero, no gradient passes and the weights before it stop learning."
    )
    return rows, [
        Picture("Slopes of the activations", curves(x, slopes, "input", "slope"), reading)
    ]


def _small_run(lesson: Lesson, rows: int | None, **settings: Any) -> Result:
    net = modern_net(lesson, hidden=128, epochs=25).set_params(batch_size=50, reg=0.0)
    model = Model(net.set_params(epochs=25).set_params(**settings), pca=reducer(lesson))
    return lesson.fit("net", model, rows=rows, keep=False)


def _gap(result: Result) -> float:
    return (result.train_accuracy or 0) - result.val_accuracy


def the_gap(lesson: Lesson) -> Evidence:
    """5. More data and more regularisation narrow the gap; more hidden units widen it."""
    few, rows = max(min(len(lesson.X) // 10, 2000), 20), []
    changes: dict[str, Any] = {
        "ten times the rows": ((few, {}), (10 * few, {}), False),
        "strong weight decay": ((few, {}), (few, {"reg": 100.0}), False),
        "256 hidden units instead of 3": (
            (3 * few, {"hidden": 3}),
            (3 * few, {"hidden": 256}),
            True,
        ),
    }
    for name, (*runs, wider) in changes.items():
        before, after = (_gap(_small_run(lesson, count, **settings)) for count, settings in runs)
        expected = "wider" if wider else "narrower", (after > before) == wider
        shown = f"{before:.1%} → {after:.1%}"
        rows.append(
            lesson.check(
                f"training less validation accuracy, with {name}", [before, after], shown, *expected
            )
        )
    return rows, []


def reading_curves(lesson: Lesson) -> Evidence:
    """6. A loss that falls in a line suggests too low a rate; no gap suggests too small a model."""
    rows, losses = [], {}
    for name, rate, straight in (("low rate", 1e-5, True), ("good rate", 3e-3, False)):
        settings = {"learning_rate": rate, "lr_decay": 1.0, "epochs": 8}
        losses[name] = _small_run(lesson, 2000, **settings).history["loss"]
        found = rate_looks_low(losses[name])
        words = {True: "straight", False: "bends"}
        rows.append(
            lesson.check(
                f"loss at a {name}", found, words[found], words[straight], found == straight
            )
        )
    tiny = _small_run(lesson, None, hidden=2, epochs=max(20_000 // len(lesson.X), 1))
    gap = _gap(tiny)
    rows.append(lesson.accuracy("two hidden units: validation", tiny.val_accuracy))
    rows.append(
        lesson.check(
            "two hidden units: training less validation accuracy",
            gap,
            f"{gap:.1%}",
            "near 0",
            abs(gap) < 0.07,
        )
    )
    reading = "The low rate's loss has not begun to bend, so it could go much faster."
    return rows, [Picture("Loss at two rates", report.loss_curves(losses), reading)]


def all_six(lesson: Lesson) -> Section:
    tables, pictures = [], []
    for claim in (
        l1_neighbours,
        tiny_weights,
        easy_example,
        vanishing_gradients,
        the_gap,
        reading_curves,
    ):
        rows, figures = claim(lesson)
        tables.append(findings(rows, title=claim.__doc__ or ""))
        pictures += figures
    return Section("Six claims, tested", tables=tables, pictures=pictures)
