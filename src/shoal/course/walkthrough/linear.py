"""Softmax and the SVM."""

from functools import partial

import numpy as np

from shoal.course.linear import softmax_loss_vectorized, svm_loss_vectorized
from shoal.course.loops import softmax_loss_naive, svm_loss_naive
from shoal.course.walkthrough.lesson import Lesson, Row, findings, timed
from shoal.estimators import LinearClassifier, Model
from shoal.nn.gradcheck import GradientCheck, check_gradient
from shoal.report import sections
from shoal.report.page import Section

DEV_ROWS = 500
LOSSES = {
    "softmax": (softmax_loss_naive, softmax_loss_vectorized),
    "svm": (svm_loss_naive, svm_loss_vectorized),
}


def development_set(lesson: Lesson) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tiny random weights; centred rows with a column of ones; their labels."""
    X = lesson.centred["X_train"][:DEV_ROWS].astype(np.float64)
    X = np.column_stack([X, np.ones(len(X))])
    draws = np.random.default_rng(lesson.seed).standard_normal((X.shape[1], lesson.n_classes))
    return 1e-5 * min(lesson.shrink, 1) * draws, X, lesson.y[:DEV_ROWS]


def first_losses(lesson: Lesson) -> list[Row]:
    W, X, y = development_set(lesson)
    guesses = {
        "softmax": ("ln C", np.log(lesson.n_classes)),
        "svm": ("C − 1", lesson.n_classes - 1),
    }
    rows = []
    for name, (formula, guess) in guesses.items():
        loss, expected = float(LOSSES[name][1](W, X, y, 0)[0]), f"{formula} = {guess:.3f}"
        near = abs(loss - guess) < 0.05 * guess
        rows.append(lesson.check(f"{name}: first loss", loss, f"{loss:.3f}", expected, near))
    return rows


def gradient_row(lesson: Lesson, name: str, check: GradientCheck) -> Row:
    return lesson.check(
        f"{name}: gradient error", check.error, f"{check.error:.0e}", "below 1e-5", check
    )


def losses(lesson: Lesson) -> Section:
    lesson.tasks("losses and gradients")
    W, X, y = development_set(lesson)
    rows = first_losses(lesson)
    for name, forms in LOSSES.items():
        (slow, slow_seconds), (fast, seconds) = (timed(partial(f, W, X, y, 5.0)) for f in forms)
        loss = partial(forms[1], X=X, y=y, reg=5.0)
        check = check_gradient(
            lambda W, loss=loss: loss(W)[0], W, fast[1], samples=10, h=1e-5 * min(lesson.shrink, 1)
        )
        gap = max(
            abs(slow[0] / fast[0] - 1),
            float(np.linalg.norm(slow[1] - fast[1]) / np.linalg.norm(fast[1])),
        )
        rows += [
            gradient_row(lesson, name, check),
            lesson.check(
                f"{name}: naive against vectorised", gap, f"{gap:.0e}", "near 0", gap < 1e-9
            ),
            lesson.check(f"{name}: naive time", slow_seconds, f"{slow_seconds:.4f} s"),
            lesson.check(f"{name}: vectorised time", seconds, f"{seconds:.4f} s"),
        ]
    text = f"On {len(X)} rows. A gradient's error is relative to centred differences."
    return Section("Linear classifiers: losses and gradients", [text], [findings(rows)])


def grids(lesson: Lesson) -> Section:
    # The course's penalty has no half, so its 1e4 and 2.5e4 are twice that here.
    grid = {
        "learning_rate": [rate * lesson.shrink**2 for rate in (1e-7, 1e-6)],
        "reg": [2 * reg / lesson.shrink**2 for reg in (1e4, 2.5e4)],
    }
    settings = lesson.course_settings(epochs=4) | {"lr_decay": 1.0, "weight_scale": 1e-3}
    rows, pictures = [], []
    for name, about in (("softmax", 0.36), ("svm", 0.38)):
        result = lesson.fit(name, Model(LinearClassifier(name).set_params(**settings)), grid)
        rows.append(lesson.accuracy(f"{name}: validation", result.val_accuracy, about))
        rows.append(lesson.accuracy(f"{name}: test", result.test.accuracy, about))
        pictures += sections.grid_pictures(result.trials, name)
        pictures += sections.weight_pictures(result.model.predictor(), name)
    text = "Plain SGD over the course's grid. reg multiplies ½‖W‖², so it is twice the course's."
    return Section("Linear classifiers: tuning", [text], [findings(rows)], pictures=pictures)
