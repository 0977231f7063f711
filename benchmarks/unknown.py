"""How many inputs of its own kind, and of another, a model calls unknown."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split

from shoal import LinearClassifier, Pretrained, load_data
from shoal.data.load import read_data
from shoal.data.readers.options import Options
from shoal.data.rows import Rows
from shoal.inputs.photos import resized
from shoal.predict.unknown import with_unknown_test

OTHER_PHOTOS, CIFAR_ROWS = 200, 5000
MOST_FALSE_ALARMS = 0.07  # 5%, and two standard errors of that share among 600 photos


class Trial(NamedTuple):
    """Embeddings to train on, and new ones of the same kind and of another."""

    X: np.ndarray
    y: np.ndarray
    own: np.ndarray
    other: np.ndarray


class Shares(NamedTuple):
    own: float
    other: float
    other_by_probability: float
    auroc: float

    @property
    def cells(self) -> tuple[str, ...]:
        shares = f"{self.own:.1%}", f"**{self.other:.1%}**", f"{self.other_by_probability:.1%}"
        return *shares, f"{self.auroc:.2f}"

    def meets(self, required: float | None) -> bool:
        return not required or (self.other >= required and self.own <= MOST_FALSE_ALARMS)


def measure(trials: Iterator[Trial]) -> Shares:
    return Shares(*np.mean([_shares(*trial) for trial in trials], axis=0))


def _shares(X: np.ndarray, y: np.ndarray, own: np.ndarray, other: np.ndarray) -> Shares:
    classes, labels = np.unique(y, return_inverse=True)
    predictor = LinearClassifier().fit(X, y).predictor()
    predictor = with_unknown_test(predictor, Rows.of(X, labels, classes))
    false_alarms = predictor.unknown(own).mean()
    own_top, other_top = (predictor.predict_proba(x).max(axis=1) for x in (own, other))
    by_probability = np.mean(other_top < np.quantile(own_top, false_alarms))
    distances = predictor.unknown_test.distances(np.vstack([own, other])).min(axis=1)
    auroc = roc_auc_score(np.arange(len(distances)) >= len(own), distances)
    return Shares(false_alarms, predictor.unknown(other).mean(), by_probability, auroc)


@cache
def _trashnet(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    data = read_data(folder / "trashnet", Options(224))
    return Pretrained().fit_transform(data.X_train), data.y_train


def another_kind(folder: Path) -> Iterator[Trial]:
    X, y = _trashnet(folder)
    photos = load_data(folder / "cifar-10-batches-py").X_test[:OTHER_PHOTOS]
    other = Pretrained().fit_transform(resized(photos, (224, 224, 3)))
    for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(X, y):
        yield Trial(X[train], y[train], X[test], other)


def trashnet_class(folder: Path) -> Iterator[Trial]:
    return _each_class_left_out(*_trashnet(folder))


def cifar_class(folder: Path) -> Iterator[Trial]:
    with np.load(folder / "cifar10-embeddings.npz") as file:
        return _each_class_left_out(file["x_train"][:CIFAR_ROWS], file["y_train"][:CIFAR_ROWS])


def _each_class_left_out(X: np.ndarray, y: np.ndarray) -> Iterator[Trial]:
    for label in np.unique(y):
        rest = np.flatnonzero(y != label)
        train, test = train_test_split(rest, test_size=0.2, stratify=y[rest], random_state=label)
        yield Trial(X[train], y[train], X[test], X[y == label])


CASES = {
    "U2": ("TrashNet sample; CIFAR-10", another_kind, 0.95),
    "U3": ("Five classes of the TrashNet sample; the sixth", trashnet_class, None),
    "U4": (f"Nine classes of {CIFAR_ROWS:,} CIFAR-10 embeddings; the tenth", cifar_class, None),
}
