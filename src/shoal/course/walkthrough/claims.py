"""The course's first four claims, about distances, losses and slopes. None needs training."""

import numpy as np

from shoal.course.walkthrough.findings import table
from shoal.course.walkthrough.lesson import Lesson
from shoal.course.walkthrough.linear import LOSSES, development_set
from shoal.estimators import KNNClassifier
from shoal.nn import losses
from shoal.nn.layers import ACTIVATIONS
from shoal.report.charts import slope_curves
from shoal.report.page import Picture, Section


def l1_neighbours(lesson: Lesson) -> Section:
    raw = lesson.X[:1100].reshape(-1, lesson.X[0].size).astype(np.float64)
    count, half, spread = len(raw) // 11, raw.shape[1] // 2, raw.std(axis=0)
    a, b, odd = raw[:, :half], raw[:, half : 2 * half], raw[:, 2 * half :]
    one = lesson.inputs.removesuffix("s")
    harmless = {
        "subtracting the mean of all values": raw - raw.mean(),
        f"subtracting each {one}'s mean": raw - raw.mean(axis=0),
        "dividing all values by one number": raw / raw.std(),
    }
    harmful = {
        f"dividing each {one} by its standard deviation": raw / np.where(spread > 0, spread, 1),
        "rotating pairs of axes by 45°": np.hstack([(a + b) / 2**0.5, (a - b) / 2**0.5, odd]),
    }

    def distance_to_neighbour(view: np.ndarray) -> np.ndarray:
        """Measured on the raw rows, so that a tie broken another way is no change."""
        knn = KNNClassifier(1, metric="l1").fit(view[count:], lesson.y[count : len(raw)])
        return np.abs(raw[count:][knn.kneighbors(view[:count]).indices[:, 0]] - raw[:count]).sum(1)

    before, rows = distance_to_neighbour(raw), []
    for name, view in (harmless | harmful).items():
        changed = int(np.sum(~np.isclose(distance_to_neighbour(view), before)))
        expected, ok = ("none", changed == 0) if name in harmless else ("some", changed > 0)
        label, shown = f"Neighbours changed by {name}", f"{changed} of {count}"
        rows.append(lesson.findings.check(label, changed, shown, expected, ok))
    text = [
        f"The L1 distance is the sum of the absolute differences. {count} {lesson.examples} look "
        f"for their nearest among {len(raw) - count:,} others, before and after one change to all.",
        "A shift cancels in every difference, and one common scale multiplies all distances alike, "
        f"so their order stays. A scale for each {one} changes how much each counts, and a "
        "rotation changes the axes along which L1 measures, so either can change the order.",
    ]
    title = "Claim 1: a shift or one common scale keeps L1 neighbours; a rotation need not"
    return Section(title, text, [table(rows)])


def tiny_weights(lesson: Lesson) -> Section:
    W, X, y = development_set(lesson)
    guesses = {
        "Softmax": ("ln C", np.log(lesson.n_classes)),
        "SVM": ("C − 1", lesson.n_classes - 1),
    }
    rows = []
    for name, (formula, guess) in guesses.items():
        _, vectorised = LOSSES[name]
        loss = float(vectorised(W, X, y, 0)[0])
        expected, near = f"{formula} = {guess:.3f}, within 5%", abs(loss - guess) < 0.05 * guess
        label = f"{name} loss before training"
        rows.append(lesson.findings.check(label, loss, f"{loss:.3f}", expected, near))
    text = (
        f"With tiny random weights, each of the C = {lesson.n_classes} classes scores nearly 0. "
        "Softmax then gives the right class a probability of 1/C, a loss of ln C, and for the SVM "
        "each of the C − 1 wrong classes falls short of the margin by the whole of 1."
    )
    return Section("Claim 2: the first loss is known in advance", [text], [table(rows)])


def easy_example(lesson: Lesson) -> Section:
    W, X, y = development_set(lesson)
    scores, rows = X @ W, []
    easy = 3.0 * (np.arange(lesson.n_classes) == 0)
    for name in LOSSES:
        loss = losses.LOSSES[name.lower()]
        after = loss(np.vstack([scores, easy]), np.append(y, 0))[0] * (len(y) + 1)
        added = round(float(after - loss(scores, y)[0] * len(y)), 6) + 0.0
        expected, ok = ("0", added == 0) if name == "SVM" else ("above 0", added > 0)
        label = f"Rise in the summed {name.replace('Softmax', 'softmax')} loss"
        rows.append(lesson.findings.check(label, added, f"{added:.3f}", expected, ok))
    text = [
        f"One easy example joins {len(y)} others: its right class scores 3, and all the rest 0.",
        "The SVM asks only that the right class lead by a margin of 1, and charges nothing beyond "
        "that. Softmax charges −ln p, and the right class's probability p never quite reaches 1.",
    ]
    title = "Claim 3: an easy example adds to the softmax loss, but not to the SVM's"
    return Section(title, text, [table(rows)])


def vanishing_gradients(lesson: Lesson) -> Section:
    x, rows, slopes = np.linspace(-10, 10, 400), [], {}
    for name, key, vanishes, expected in (
        ("Sigmoid", "sigmoid", [True, True], "both below 0.001"),
        ("ReLU", "relu", [True, False], "only the first below 0.001"),
        ("Leaky ReLU", "leaky_relu", [False, False], "neither below 0.001"),
    ):
        forward, backward = ACTIVATIONS[key]
        slopes[name] = backward(np.ones_like(x), forward(x)[1])
        ends = slopes[name][[0, -1]].tolist()
        ok = [slope < 1e-3 for slope in ends] == vanishes
        shown = " and ".join(f"{slope:.2g}" for slope in ends)
        label = f"{name}: slope at the inputs −10 and 10"
        rows.append(lesson.findings.check(label, ends, shown, expected, ok))
    text = (
        "The backward pass multiplies the gradient by the activation's slope, so where that is "
        "zero the weights before it stop learning. Sigmoid flattens at both ends and ReLU is flat "
        "below zero, whereas leaky ReLU keeps a slope of 0.01 there."
    )
    reading = (
        "Above zero, ReLU and leaky ReLU both have slope 1, so the dashes lie on the wide line. "
        "The scale is logarithmic above 0.01, to part leaky ReLU's 0.01 from ReLU's 0."
    )
    picture = Picture("Slopes of the activations", slope_curves(x, slopes), reading)
    title = "Claim 4: the gradients of sigmoid and ReLU can vanish, but not leaky ReLU's"
    return Section(title, [text], [table(rows)], pictures=[picture])
