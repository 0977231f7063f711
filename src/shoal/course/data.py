"""The course's data, and what it computes from it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_count
from shoal.data.dataset import Dataset
from shoal.data.load import load_data
from shoal.features.scaling import Scaler

if TYPE_CHECKING:
    from shoal.estimators import HOG, ColorHistogram

HELD_OUT = 1000
COURSE_FOLDER = Path("cs231n/datasets/cifar-10-batches-py")  # as the notebooks see it


def course_split(
    data: Dataset,
    num_training: int | None = None,
    num_validation: int | None = None,
    num_test: int | None = None,
) -> dict[str, np.ndarray]:
    """The first training rows train, the next validate, and the first test rows test.

    By default 1,000 validate, the rest train, and 1,000 test. A small data set gives up a fifth.
    One that is sorted by class is shuffled first.
    """
    X, y = _mixed(data.X_train, data.y_train)
    X_test, y_test = _mixed(data.X_test, data.y_test)
    if num_validation is None:
        num_validation = min(HELD_OUT, max(len(X) // 5, 1))
    if num_test is None:
        num_test = min(HELD_OUT, len(X_test))
    _check_rows("num_validation", num_validation, len(X) - 1, least=0)
    _check_rows("num_test", num_test, len(X_test), least=0)
    cut = len(X) - num_validation if num_training is None else num_training
    _check_rows("num_training", cut, len(X) - num_validation, least=1)
    return {
        "X_train": X[:cut],
        "y_train": y[:cut],
        "X_val": X[cut : cut + num_validation],
        "y_val": y[cut : cut + num_validation],
        "X_test": X_test[:num_test],
        "y_test": y_test[:num_test],
    }


def _check_rows(name: str, count: int, most: int, least: int) -> None:
    check_count(name, count, least)
    if count > most:
        raise ValueError(f"{name}={count}, but the data has {most:,} rows for that; use fewer")


def _mixed(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    by_chance = np.sum((np.bincount(y) / len(y)) ** 2)
    if np.sum(y[1:] == y[:-1]) / len(y) < (1 + by_chance) / 2:
        return X, y
    order = np.random.default_rng(0).permutation(len(y))
    return X[order], y[order]


def load_CIFAR10(
    path: str | os.PathLike[str] | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """X_train, y_train, X_test and y_test, with images as float64 (N, 32, 32, 3) from 0 to 255.

    `path` is anything that `shoal.load_data` takes. By default it is the course's own folder if
    that is there, and otherwise "cifar10".
    """
    data = _load(path)
    X_train, X_test = data.X_train.astype(np.float64), data.X_test.astype(np.float64)
    return X_train, data.y_train.copy(), X_test, data.y_test.copy()


def get_CIFAR10_data(
    path: str | os.PathLike[str] | None = None,
    num_training: int | None = None,
    num_validation: int | None = None,
    num_test: int | None = None,
    subtract_mean: bool = True,
) -> dict[str, np.ndarray]:
    """X_train, y_train, X_val, y_val, X_test and y_test, with images as float32 (N, 3, 32, 32).

    `path` is as for `load_CIFAR10`. On CIFAR-10 the counts default to 49,000, 1,000 and 1,000.
    """
    split = course_split(_load(path), num_training, num_validation, num_test)
    inputs = {key: X for key, X in split.items() if key.startswith("X")}
    inputs = {key: np.moveaxis(X, 3, 1) if X.ndim == 4 else X for key, X in inputs.items()}
    rows = centred(inputs) if subtract_mean else inputs
    for key, X in inputs.items():
        split[key] = np.ascontiguousarray(rows[key], np.float32).reshape(X.shape)
    return split


def _load(path: str | os.PathLike[str] | None) -> Dataset:
    if path is None:
        return load_data(COURSE_FOLDER if COURSE_FOLDER.is_dir() else "cifar10")
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path={path!r} is no path; give counts by name, as in num_training=49000")
    return load_data(path)


def centred(split: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    width = split["X_train"][0].size
    rows = {key: X.reshape(len(X), width) for key, X in split.items() if key.startswith("X")}
    rows = {key: X if X.dtype == np.uint8 else X.astype(np.float64) for key, X in rows.items()}
    centre = Scaler.fit(rows["X_train"], np.arange(len(rows["X_train"])), "center")
    return split | {key: centre.take(X, np.arange(len(X))) for key, X in rows.items()}


def pca(X: ArrayLike, n_components: int = 2) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Z = (X − mean) W, exactly.  (N, D) -> Z (N, k), W (D, k), mean (D,)"""
    from shoal.estimators import PCA

    fitted = PCA(n_components, solver="exact")
    return fitted.fit_transform(X), fitted.components_.T, fitted.mean_


def course_features(shape: tuple[int, ...]) -> tuple[HOG, ColorHistogram]:
    """HOG with 9 orientations in cells of 8 x 8 pixels (or 4 to a side), and a hue histogram."""
    from shoal.estimators import HOG, ColorHistogram

    return HOG(max(min(shape[:2]) // 8, 4)), ColorHistogram(10, cells=1)


def hog_and_color_features(train: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    """The course's features of each array of images, standardised as the first one's are."""
    kinds = [kind.fit(train) for kind in course_features(train.shape[1:])]
    features = [np.hstack([kind.transform(X) for kind in kinds]) for X in (train, *others)]
    standardise = Scaler.fit(features[0], np.arange(len(train)), "standard")
    return [standardise.take(rows, np.arange(len(rows))) for rows in features]
