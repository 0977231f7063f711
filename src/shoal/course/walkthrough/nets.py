"""The two-layer net, and what improves it."""

import numpy as np

from shoal import report
from shoal.course.data import course_features
from shoal.course.loops import two_layer_loss_stepwise
from shoal.course.nets import TwoLayerNet
from shoal.course.solver import Solver
from shoal.course.walkthrough.lesson import BATCH, Lesson, findings
from shoal.course.walkthrough.linear import gradient_row
from shoal.estimators import PCA, LinearClassifier, Model, NetClassifier
from shoal.nn.gradcheck import check_gradient
from shoal.report import sections
from shoal.report.page import Picture, Section
from shoal.text import settings_text

RULE_RATES = {"sgd": 2e-2, "sgd_momentum": 2e-2, "rmsprop": 1e-3, "adam": 1e-3}


def first_net(lesson: Lesson) -> Section:
    lesson.tasks("the first net")
    np.random.seed(lesson.seed)
    data, settings = lesson.centred, lesson.net(50, 1e-4)
    net = TwoLayerNet(
        data["X_train"].shape[1], 50, lesson.n_classes, settings.weight_scale or 0, 0.1
    )
    X, y = data["X_train"][:20].astype(np.float64), lesson.y[:20]
    checks = check_gradient(net, X, y, samples=8, h=1e-5 * min(lesson.shrink, 1) ** 0.5)
    rows = [gradient_row(lesson, name, check) for name, check in checks.items()]
    closed, stepwise = net.loss(X, y)[1], two_layer_loss_stepwise(net.params, X, y, net.reg)[1]
    gap = max(
        float(np.abs(closed[k] - stepwise[k]).max() / np.abs(closed[k]).max()) for k in closed
    )
    rows.append(
        lesson.check("node by node against closed form", gap, f"{gap:.0e}", "near 0", gap < 1e-9)
    )
    net.reg = 0.0
    config = {"learning_rate": settings.learning_rate or 0}
    solver = Solver(
        net, data, "sgd", config, settings.lr_decay or 1, settings.epochs or 1, BATCH, verbose=False
    )
    solver.train()
    rows.append(lesson.accuracy("validation, 50 hidden units", solver.best_val_acc, about=0.36))
    history = {
        "loss": np.array(solver.loss_history),
        "train_accuracy": np.array(solver.train_acc_history[-solver.num_epochs :]),
        "val_accuracy": np.array(solver.val_acc_history[-solver.num_epochs :]),
    }
    text = f"Gradient checks, then one run of the Solver at rate {settings.learning_rate:.2g}."
    pictures = sections.curve_pictures(history, "first net")
    return Section("The two-layer net", [text], [findings(rows)], pictures=pictures)


def grid(lesson: Lesson) -> Section:
    axes = {
        "hidden": [50, 80, 100],
        "learning_rate": [rate * lesson.shrink for rate in (1e-4, 2e-4, 3e-4)],
        "reg": [reg / lesson.shrink for reg in (0, 0.2, 0.9)],
    }
    result = lesson.fit("net", Model(lesson.net(50, 1e-4)), axes)
    rows = [
        lesson.accuracy("best of 27: validation", result.val_accuracy, about=0.48),
        lesson.accuracy("best of 27: test", result.test.accuracy, about=0.48),
    ]
    pictures = sections.grid_pictures(result.trials, "net")
    pictures += sections.weight_pictures(result.model.predictor(), "net")
    pictures += sections.mistakes_section("", result.test, lesson.data.rows["test"]).pictures
    text = (
        f"27 settings, trained together. The best is {settings_text(result.trials[0]['params'])}."
    )
    return Section("The two-layer net: tuning", [text], [findings(rows)], pictures=pictures)


def modern_net(lesson: Lesson, hidden: int = 512, epochs: int = 8) -> NetClassifier:
    """AdamW with warm-up and decay, for the experiments that go past the course's settings."""
    net = NetClassifier(
        min(hidden, max(2 * lesson.X[0].size, 32)), learning_rate=3e-3, scaling="global"
    )
    epochs = max(epochs, lesson.course_settings(epochs)["epochs"] // 2)
    return net.set_params(
        epochs=epochs, batch_size=BATCH, keep_best=False, random_state=lesson.seed
    )


def reducer(lesson: Lesson) -> PCA:
    return PCA(min(128, max(lesson.X[0].size // 2, 1)), whiten=0.7, solver="sampled")


def pca_and_dropout(lesson: Lesson) -> Section:
    result = lesson.fit(
        "net", Model(modern_net(lesson), pca=reducer(lesson)), {"dropout": [0, 0.3]}
    )
    scores = {trial["params"]["dropout"]: trial["val_accuracy"] for trial in result.trials}
    rows = [
        lesson.accuracy("PCA: validation", scores[0], about=0.52),
        lesson.accuracy("PCA and dropout 0.3: validation", scores[0.3], about=0.52),
        lesson.accuracy("the better of the two: test", result.test.accuracy, about=0.52),
    ]
    pca = result.model.pca_
    assert pca is not None
    reading = "A few axes hold most of the variance, so the net can be wider at the same cost."
    pictures = [
        Picture(
            "Explained variance", report.explained_variance(pca.explained_variance_ratio_), reading
        )
    ]
    if lesson.is_image:
        axes = report.weight_tiles(pca.components_[:24].T, lesson.shape, columns=6)
        pictures.append(
            Picture("PCA's first axes", axes, "Coarse patterns come first, finer ones later.")
        )
    text = (
        f"A wider net with AdamW, on {pca.n_components} partly whitened axes. "
        "On CIFAR-10 the figure to beat is that of the course staff's best net."
    )
    return Section("What PCA and dropout add", [text], [findings(rows)], pictures=pictures)


def features(lesson: Lesson) -> Section | None:
    if not lesson.is_image:
        return None
    kinds, net = course_features(lesson.shape), modern_net(lesson, epochs=5)
    classifiers = {"svm": LinearClassifier("svm", epochs=net.epochs, batch_size=BATCH), "net": net}
    rows = []
    for (name, classifier), about in zip(classifiers.items(), (None, 0.59), strict=True):
        model = Model(classifier.set_params(scaling="standard"), features=kinds)
        result = lesson.fit(name, model, features="hog")
        rows.append(lesson.accuracy(f"{name} on HOG and hue: test", result.test.accuracy, about))
    text = (
        "HOG describes shape and ignores colour; the hue histogram does the opposite. The course's "
        "starter code drops half of the gradient directions, and so scores lower."
    )
    pictures = sections.mistakes_section("", result.test, lesson.data.rows["test"]).pictures[1:]
    return Section("Image features", [text], [findings(rows)], pictures=pictures)


def update_rules(lesson: Lesson) -> Section:
    rows, losses, count = [], {}, min(len(lesson.X), 4000)
    for rule, rate in RULE_RATES.items():
        net = NetClassifier((100,) * 5, optimizer=rule, learning_rate=rate, reg=0, lr_decay=1.0)
        net.set_params(
            epochs=max(20_000 // count // 2, 5), batch_size=100, random_state=lesson.seed
        )
        result = lesson.fit(rule, Model(net), rows=count, keep=False)
        losses[rule] = result.history["loss"]
        rows.append(lesson.accuracy(f"{rule}: validation", result.val_accuracy))
    reading = "Plain SGD is slow to start in a deep net; momentum and per-weight steps fall sooner."
    picture = Picture("Loss by update rule", report.loss_curves(losses), reading)
    text = f"Five hidden layers of 100 units, on {count:,} rows."
    return Section("Update rules on a deeper net", [text], [findings(rows)], pictures=[picture])
