"""The README's pictures."""

import re

from benchmarks.page import PAGE
from benchmarks.speed import COURSE, course_split
from shoal import PCA, Dataset, LinearClassifier, Model, NetClassifier, report
from shoal.report.canvas import chart

# Where each row's label goes, in points from its dot.
LABELS = {
    "C1": (6, -3),
    "C2": (-40, 7),
    "C3": (-60, 7),
    "C4": (6, -6),
    "C5": (6, 1),
    "C7": (6, -7),
    "C8": (-58, -3),
    "C9": (-20, -13),
}


def draw(data: Dataset) -> None:
    arrays, _ = course_split(data)
    softmax = LinearClassifier(learning_rate=1e-6, reg=2e4, epochs=8, **COURSE | {"lr_decay": 0.7})
    net = NetClassifier(512, epochs=10, batch_size=256, dropout=0.2, keep_best=False)
    history = Model(net, pca=PCA(128, whiten=0.7)).fit(*arrays).classifier_.history_
    figures = {
        "templates": report.weight_tiles(
            softmax.fit(*arrays).coef_.T, (32, 32, 3), data.classes.tolist()
        ),
        "curve": report.accuracy_curves(history["train_accuracy"], history["val_accuracy"]),
        "accuracy": accuracy_against_time(),
    }
    for name, figure in figures.items():
        figure.savefig(
            PAGE.with_name("images") / f"{name}.png", dpi=130, metadata={"Software": None}
        )


def accuracy_against_time() -> object:
    """From the figures that the page holds."""
    figure, axes = chart("seconds to fit, on 2 cores", "CIFAR-10 test accuracy (%)", height=3.4)
    for key, offset in LABELS.items():
        row = rf"\| {key} \| (.*?) \| \*\*([\d.]+)%.*?\| ([\d.]+) (m?)s"
        name, accuracy, time, milli = re.search(row, PAGE.read_text("utf-8")).groups()
        point = float(time) / (1000 if milli else 1), float(accuracy)
        axes.plot(*point, "o", color="C0")
        axes.annotate(name, point, offset, textcoords="offset points", fontsize=8)
    axes.axhline(48, color="0.6", linestyle="--", linewidth=1)
    axes.text(190, 48.8, "the course's tuned net", color="0.4", fontsize=8, ha="right")
    axes.set(xscale="log", xlim=(0.5, 200), ylim=(32, 92))
    axes.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
    return figure
