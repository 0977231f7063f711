"""Labelled rows, in the form that training and validation take."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from shoal.features.augment import Jitter
from shoal.inputs.arrays import as_rows

MAX_CLASSES = 50_000


@dataclass(frozen=True)
class Examples:
    """X[rows] and y[rows]. The folds of a sweep share one X, and differ only in `rows`."""

    X: np.ndarray  # (N, D)
    y: np.ndarray  # (N,) indices into `classes`; −1 for a label that is not among them
    rows: np.ndarray
    classes: np.ndarray
    held_out: bool = False  # whether these may only be scored, and not steer training
    mirrored: bool = False  # whether X has 2N rows, the second half from the mirror images
    jitter: Jitter | None = None  # if given, X holds raw images, and this makes features of them

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        """The number of features that the classifier sees."""
        return self.jitter.width if self.jitter else self.X.shape[1]

    @property
    def inputs(self) -> np.ndarray:
        """X[rows], copied only if some rows are left out."""
        whole = np.array_equal(self.rows, np.arange(len(self.X)))
        return self.X if whole else self.X[self.rows]

    @property
    def labels(self) -> np.ndarray:
        return self.y[self.rows]

    def only(self, rows: np.ndarray) -> Self:
        return replace(self, rows=rows)

    def with_inputs(self, X: np.ndarray) -> Self:
        """The same examples, described by a new row each, or by two if `mirrored`."""
        rows, mirrored = np.arange(len(self)), len(X) > len(self)
        return replace(self, X=X, y=self.labels, rows=rows, mirrored=mirrored, jitter=None)

    def narrowed(self, width: int | None) -> Self:
        """With only the first `width` axes of their PCA."""
        if width is None or width == self.width:
            return self
        if self.jitter:
            return replace(self, jitter=self.jitter.narrowed(width))
        return replace(self, X=np.ascontiguousarray(self.X[:, :width]))


def checked_examples(
    estimator: BaseEstimator, X: Any, y: Any, X_val: Any, y_val: Any
) -> tuple[Examples, Examples | None]:
    """The arguments of a `fit` as training and validation examples."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    if (X_val is None) != (y_val is None):
        raise ValueError("give both X_val and y_val, or neither")
    X = as_rows(estimator, X, fitting=True)
    classes, y = np.unique(_checked_labels(y, len(X), "y"), return_inverse=True)
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"y has {len(classes):,} classes, but the limit is {MAX_CLASSES:,}")
    train = Examples(X, y, np.arange(len(X)), classes)
    if X_val is None:
        return train, None
    X_val = as_rows(estimator, X_val)
    y_val = class_indices(_checked_labels(y_val, len(X_val), "y_val"), classes)
    if (y_val < 0).all():
        raise ValueError(f"no label in y_val is among those of y, such as {classes.tolist()[0]!r}")
    return train, Examples(X_val, y_val, np.arange(len(X_val)), classes)


def class_indices(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Each label's position in `classes`, or −1."""
    position = {name: index for index, name in enumerate(classes.tolist())}
    return np.array([position.get(label, -1) for label in labels.tolist()], np.intp)


def _checked_labels(y: Any, count: int, name: str) -> np.ndarray:
    if not (type(y) is np.ndarray and y.ndim == 1):
        y = column_or_1d(y, warn=True)
    if len(y) != count:
        raise ValueError(f"{name} has {len(y)} labels, but there are {count} rows")
    if y.dtype.kind not in "biuUS":
        assert_all_finite(y, input_name=name)
        check_classification_targets(y)
    return y
