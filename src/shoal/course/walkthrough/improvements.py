"""What improves a net: PCA, width, dropout, and the update rule."""

import numpy as np

from shoal import report
from shoal.course.walkthrough.findings import table
from shoal.course.walkthrough.lesson import Lesson, accuracies, loss_by_epoch
from shoal.estimators import PCA, Model, NetClassifier
from shoal.report.charts import curves
from shoal.report.page import Picture, Section
from shoal.report.tables import Table
from shoal.text import setting_text

ADAMW_RATES = [5e-4, 2e-3, 8e-3]
RULES = {  # no one learning rate suits them all
    "sgd": ("SGD", [0.03, 0.1, 0.3, 1.0]),
    "sgd_momentum": ("SGD with momentum", [0.003, 0.01, 0.03, 0.1]),
    "rmsprop": ("RMSProp", [1e-4, 3e-4, 1e-3, 3e-3]),
    "adam": ("Adam", [3e-4, 1e-3, 3e-3, 1e-2]),
}


def pca_and_dropout(lesson: Lesson) -> Section:
    axes = lesson.pca().n_components

    def model(hidden: int, pca: PCA | None, dropout: float = 0.0) -> Model:
        return Model(lesson.adamw_net(hidden, epochs=8).set_params(dropout=dropout), pca=pca)

    models = {
        f"100 hidden units, on the {lesson.inputs}": model(100, None),
        f"On the first {axes} axes of a PCA instead": model(100, lesson.pca(whiten=0)),
        "With those axes partly whitened": model(100, lesson.pca()),
        "With 512 hidden units instead of 100": model(512, lesson.pca()),
        "With dropout of 30% of the hidden units": model(512, lesson.pca(), dropout=0.3),
    }
    progress, results = lesson.tasks("PCA, width and dropout"), {}
    for name, candidate in models.items():
        results[name] = lesson.experiment(candidate, {"learning_rate": ADAMW_RATES})
        progress(len(results) / len(models))
    found = {name: accuracies(result) for name, result in results.items()}
    steps = lesson.findings.steps("Net", found, lesson.n_val)
    best = max(results.values(), key=lambda result: result.val_accuracy)
    lesson.results.append(best)
    rows = lesson.accuracy_rows("The best of these five nets", best, on_cifar=0.52)
    staff = " The 52% to beat is the course staff's best net." if lesson.is_cifar else ""
    text = [
        "Each net below differs from the one above it in one thing. All are trained with AdamW, "
        "not the course's SGD, so compare them with each other. Each gets the best of the same "
        f"three learning rates, so that no row loses by a rate that suits another.{staff}",
        "PCA keeps the directions in which the data varies most, which saves work but adds no "
        "information. Whitening evens out their scales, so that the few largest no longer drown "
        "the rest.",
        "More units fit the training set more closely. Dropout silences a random share of them at "
        "each step, which makes memorising harder: it can pay where training accuracy is far "
        "above validation accuracy, and otherwise only slows learning.",
    ]
    pca = list(results.values())[-1].model.pca_
    assert pca is not None
    tables = [steps, table(rows, "The best of them")]
    return Section("What PCA, width and dropout add", text, tables, pictures=_pictures(lesson, pca))


def _pictures(lesson: Lesson, pca: PCA) -> list[Picture]:
    ratios = pca.explained_variance_ratio_
    reading = (
        "The share of the data's variance that PCA keeps with so many axes. The "
        f"{len(ratios)} used here, of {lesson.X[0].size:,}, keep {ratios.sum():.0%}."
    )
    pictures = [Picture("Explained variance", report.explained_variance(ratios), reading)]
    if lesson.is_image:
        axes = report.weight_tiles(pca.components_[:24].T, lesson.shape, columns=6)
        reading = (
            "The patterns in which the images differ most, strongest first, in reading order. "
            "Grey is zero. After PCA, the net sees how much of each pattern an image holds."
        )
        pictures.append(Picture("PCA's first axes", axes, reading))
    return pictures


def update_rules(lesson: Lesson) -> Section:
    count, progress = min(len(lesson.X), 4000), lesson.tasks("update rules")
    net = NetClassifier((100,) * 5, reg=0, lr_decay=1.0, batch_size=100, random_state=lesson.seed)
    epochs, rows, losses, last = max(10_000 // count, 5), [], {}, {}
    for rule, (name, rates) in RULES.items():
        model = Model(net.set_params(optimizer=rule, epochs=epochs))
        result = lesson.experiment(model, {"learning_rate": rates}, rows=count)
        losses[name] = loss_by_epoch(result, epochs)
        last[name] = float(losses[name][-1])
        label = f"Validation accuracy with {name}"
        _, accuracy, *_ = lesson.findings.accuracy(label, result.val_accuracy, lesson.n_val)
        rate = setting_text(result.trials[0]["params"]["learning_rate"])
        rows.append((name, rate, f"{last[name]:.3f}", accuracy))
        progress(len(rows) / len(RULES))
    text = [
        f"One net, with five hidden layers of 100 units, is trained on {count:,} {lesson.examples} "
        "by four update rules. Each gets the best of four learning rates, since no one rate suits "
        "them all.",
        "Momentum adds up successive gradients, so it gathers speed where they agree and damps "
        "their zigzag. RMSProp divides each weight's step by the size of its recent gradients, so "
        "that weights with small gradients keep up, and Adam does both.",
    ]
    reading = (
        "The mean training loss in each epoch, with each rule at its best rate. At the end it is "
        f"lowest with {min(last, key=last.__getitem__)} and highest with "
        f"{max(last, key=last.__getitem__)}."
    )
    figure = curves(1 + np.arange(epochs), losses, "epoch", "loss")
    picture = Picture("Loss by update rule", figure, reading)
    headers = "Update rule", ">Best rate", ">Loss in the last epoch", ">Validation accuracy"
    return Section("Update rules on a deeper net", text, [Table(headers, rows)], pictures=[picture])
