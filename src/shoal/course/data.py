"""The course's data, and what it computes from it."""

import os

import numpy as np
from numpy.typing import ArrayLike

from shoal.data.dataset import Dataset
from shoal.data.load import load_data
from shoal.estimators import HOG, PCA, ColorHistogram
from shoal.features.scaling import Scaler

HELD_OUT = 1000


def course_split(data: Dataset) -> dict[str, np.ndarray]:
    """The last 1,000 training rows validate, and the first 1,000 test rows test.

    A small data set gives up a fifth. One that is sorted by class is shuffled first.
    """
    assert data.X_test is not None
    assert data.y_test is not None
    X, y = _mixed(data.X_train, data.y_train)
    X_test, y_test = _mixed(data.X_test, data.y_test)
    cut = len(X) - min(HELD_OUT, max(len(X) // 5, 1))
    return {
        "X_train": X[:cut],
        "y_train": y[:cut],
        "X_val": X[cut:],
        "y_val": y[cut:],
        "X_test": X_test[:HELD_OUT],
        "y_test": y_test[:HELD_OUT],
    }


def _mixed(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    by_chance = np.sum((np.bincount(y) / len(y)) ** 2)
    if np.sum(y[1:] == y[:-1]) / len(y) < (1 + by_chance) / 2:
        return X, y
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]


def get_CIFAR10_data(path: str | os.PathLike[str] = "cifar10") -> dict[str, np.ndarray]:
    """X_train, y_train, X_val, y_val, X_test and y_test: float32 rows less the training mean.

    `path` is anything that `shoal.load_data` takes.
    """
    return centred(course_split(load_data(path)))


def centred(split: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    rows = {key: X.reshape(len(X), -1) for key, X in split.items() if key.startswith("X")}
    rows = {key: X if X.dtype == np.uint8 else X.astype(np.float64) for key, X in rows.items()}
    centre = Scaler.fit(rows["X_train"], np.arange(len(rows["X_train"])), "center")
    return split | {key: centre.take(X, np.arange(len(X))) for key, X in rows.items()}


def pca(X: ArrayLike, n_components: int = 2) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Z = (X − mean) W, exactly.  (N, D) -> Z (N, k), W (D, k), mean (D,)"""
    fitted = PCA(n_components, solver="exact")
    return fitted.fit_transform(X), fitted.components_.T, fitted.mean_


def course_features(shape: tuple[int, ...]) -> tuple[HOG, ColorHistogram]:
    """HOG with 9 orientations in cells of 8 x 8 pixels (or 4 to a side), and a hue histogram."""
    return HOG(max(min(shape[:2]) // 8, 4)), ColorHistogram(10, cells=1)


def hog_and_color_features(train: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """The course's features of each array of images, standardised as the first one's are."""
    kinds = [kind.fit(train) for kind in course_features(train.shape[1:])]
    features = [np.hstack([kind.transform(X) for kind in kinds]) for X in (train, *others)]
    standardise = Scaler.fit(features[0], np.arange(len(train)), "standard")
    return [standardise.take(rows, np.arange(len(rows))) for rows in features]
