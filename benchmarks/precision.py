"""Test accuracy after training in 8 bits, beside the same training in float32."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

from shoal import NetClassifier, load_data
from shoal.data.load import read_data
from shoal.data.readers.options import Options

SEEDS = range(5)
NOISE = 3  # standard errors

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # training X and y, test X and y


class Comparison(NamedTuple):
    """Accuracies in percent, one for each seed."""

    float32: np.ndarray
    int8: np.ndarray

    @property
    def difference(self) -> float:
        return np.mean(self.int8 - self.float32)

    @property
    def standard_error(self) -> float:
        return np.std(self.int8 - self.float32, ddof=1) / len(self.int8) ** 0.5

    @property
    def within_noise(self) -> bool:
        return self.difference >= -NOISE * self.standard_error

    @property
    def cells(self) -> list[str]:
        means = [f"{scores.mean():.2f}% ({scores.std(ddof=1):.2f})" for scores in self]
        verdict = "within noise" if self.within_noise else "**less accurate**"
        return [*means, f"{self.difference:+z.2f} ± {self.standard_error:.2f}", verdict]


def own_split(folder: Path) -> list[Split]:
    data = load_data(folder)
    return [(data.X_train, data.y_train, data.X_test, data.y_test)]


def five_folds(folder: Path) -> list[Split]:
    data = read_data(folder, Options(32))
    X, y = data.X_train, data.y_train
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    return [(X[rows], y[rows], X[test], y[test]) for rows, test in folds]


def compare(splits: list[Split], optimizer: str) -> Comparison:
    def accuracy(precision: str, seed: int) -> float:
        net = NetClassifier(100, optimizer=optimizer, precision=precision, random_state=seed)
        return 100 * np.mean([net.fit(X, y).score(*test) for X, y, *test in splits])

    return Comparison(*(np.array([accuracy(p, s) for s in SEEDS]) for p in Comparison._fields))


CASES = {
    "Q1": ("CIFAR-10, SGD", own_split, "cifar-10-batches-py", "sgd"),
    "Q2": ("CIFAR-10, AdamW", own_split, "cifar-10-batches-py", "adamw"),
    "Q3": ("Fashion-MNIST, SGD", own_split, "fashion-mnist", "sgd"),
    "Q4": ("Fashion-MNIST, AdamW", own_split, "fashion-mnist", "adamw"),
    "Q5": ("TrashNet sample, SGD", five_folds, "trashnet", "sgd"),
    "Q6": ("TrashNet sample, AdamW", five_folds, "trashnet", "adamw"),
}
