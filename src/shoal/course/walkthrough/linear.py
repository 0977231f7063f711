"""Softmax and the SVM."""

from functools import partial

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity

from shoal.course.linear import softmax_loss_vectorized, svm_loss_vectorized
from shoal.course.loops import softmax_loss_naive, svm_loss_naive
from shoal.course.walkthrough.findings import Row, table
from shoal.course.walkthrough.lesson import Lesson, timed
from shoal.estimators import LinearClassifier, Model
from shoal.nn.gradcheck import GradientCheck, check_gradient
from shoal.report import sections
from shoal.report.page import Section
from shoal.workflows.results import Result

DEV_ROWS = 500
LOSSES = {
    "Softmax": (softmax_loss_naive, softmax_loss_vectorized),
    "SVM": (svm_loss_naive, svm_loss_vectorized),
}


def development_set(lesson: Lesson) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tiny random weights; centred rows with a column of ones; their labels."""
    X = lesson.centred["X_train"][:DEV_ROWS].astype(np.float64)
    X = np.column_stack([X, np.ones(len(X))])
    draws = np.random.default_rng(lesson.seed).standard_normal((X.shape[1], lesson.n_classes))
    return 1e-5 * min(lesson.shrink, 1) * draws, X, lesson.y[:DEV_ROWS]


def gradient_row(lesson: Lesson, name: str, check: GradientCheck) -> Row:
    name = f"{name}: relative error of the gradient"
    return lesson.findings.check(name, check.error, f"{check.error:.1g}", "below 1e-5", check)


def losses(lesson: Lesson) -> Section:
    lesson.tasks("losses and gradients")
    W, X, y = development_set(lesson)
    findings, rows = lesson.findings, []
    for name, (naive, vectorised) in LOSSES.items():
        loss = partial(vectorised, X=X, y=y, reg=5.0)
        (slow_loss, slow_dW), slow_seconds = timed(partial(naive, W, X, y, reg=5.0))
        (fast_loss, dW), seconds = timed(partial(loss, W))
        check = check_gradient(
            lambda W, loss=loss: loss(W)[0], W, dW, samples=10, h=1e-5 * min(lesson.shrink, 1)
        )
        gap = max(
            abs(slow_loss / fast_loss - 1), float(np.linalg.norm(slow_dW - dW) / np.linalg.norm(dW))
        )
        difference = f"{name}: relative difference between loops and vectorised code"
        rows += [
            gradient_row(lesson, name, check),
            findings.difference(difference, gap, digits=9),
            findings.duration(f"{name}: time with loops", slow_seconds),
            findings.duration(f"{name}: time when vectorised", seconds),
        ]
    text = [
        f"Each loss and its gradient are computed on {len(X)} {lesson.examples}, with loops and "
        "with matrix products, and timed after a run to warm up. The gradient is checked by moving "
        "ten weights a little each way, one at a time, and measuring the slope of the loss.",
        "Both forms do the same sums in another order, so they should differ only by rounding. The "
        "loops pay Python's overhead for every example, and the vectorised form pays it once.",
    ]
    return Section("Linear classifiers: losses and gradients", text, [table(rows)])


def grids(lesson: Lesson) -> Section:
    # The course's penalty has no half, so its 1e4 and 2.5e4 are twice that here.
    grid = {
        "learning_rate": [rate * lesson.shrink**2 for rate in (1e-7, 1e-6)],
        "reg": [2 * reg / lesson.shrink**2 for reg in (1e4, 2.5e4)],
    }
    settings = lesson.course_settings(epochs=4) | {"lr_decay": 1.0, "weight_scale": 1e-3}
    rows, pictures = [], []
    for name, on_cifar in (("Softmax", 0.36), ("SVM", 0.38)):
        model = Model(LinearClassifier(name.lower()).set_params(**settings))
        result = lesson.fit(name.lower(), model, grid)
        rows += lesson.accuracy_rows(name, result, on_cifar)
        likeness = _likeness_to_class_means(lesson, result)
        label = f"{name}: likeness of the templates to the class averages (cosine, at most 1)"
        rows.append(lesson.findings.measured(label, likeness, f"{likeness:.2f}"))
        pictures += sections.grid_pictures(result.trials, name)
        pictures += sections.weight_pictures(result.model.predictor(), name)
    scaled = "" if lesson.shrink == 1 else " Both are rescaled to suit the size of these inputs."
    blur, speckle = "so whatever varies within a class is averaged away", ""
    if lesson.is_image:
        blur = "so it is blurry wherever a class varies in pose, place or colour"
        speckle = " What remains of the random starting weights shows as speckle."
    text = [
        "Stochastic gradient descent (SGD) trains each classifier with the course's two learning "
        "rates and two strengths of regularisation, reg. Here reg multiplies ½‖W‖², so its values "
        f"are twice the course's.{scaled}",
        "A linear classifier has a single set of weights for each class, its template, and every "
        f"step of SGD adds or subtracts training {lesson.examples} from it. A template is thus a "
        f"weighted sum of many {lesson.examples}, {blur}; the table shows how near it is to the "
        f"plain average of its class.{speckle}",
    ]
    return Section("Linear classifiers: tuning", text, [table(rows)], pictures=pictures)


def _likeness_to_class_means(lesson: Lesson, result: Result) -> float:
    """The cosine between a class's weights and the mean of its centred rows, averaged."""
    classifier = result.model.classifier_
    assert isinstance(classifier, LinearClassifier)
    X = lesson.centred["X_train"]
    means = np.array([X[lesson.y == label].mean(axis=0) for label in np.unique(lesson.y)])
    return float(cosine_similarity(classifier.coef_, means).diagonal().mean())
