"""The course's kNN classifier, with its three ways to compute the same distances."""

from __future__ import annotations  # or `inspect.signature` needs the names that load late

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from shoal.course.arrays import as_labels
from shoal.neighbors.votes import vote

if TYPE_CHECKING:
    from shoal.estimators import Model


def _rows(X: ArrayLike) -> np.ndarray:
    """float64, since differences of `uint8` pixels would wrap around."""
    X = np.asarray(X, np.float64)
    return X.reshape(len(X), -1)


class KNearestNeighbor:
    """Euclidean distance. A tied vote goes to the smaller label."""

    def train(self, X: ArrayLike, y: ArrayLike) -> None:
        """Remember the data."""
        self.X_train = np.asarray(X)
        self.y_train = as_labels(y, len(self.X_train))

    def predict(self, X: ArrayLike, k: int = 1, num_loops: int = 0) -> np.ndarray:
        """With no loops this is shoal's exact search, which never holds all the distances."""
        if num_loops == 0:
            return self.to_model(k).predict(X)
        if num_loops not in (1, 2):
            raise ValueError(f"num_loops={num_loops}; use 0, 1 or 2")
        compute = {1: self.compute_distances_one_loop, 2: self.compute_distances_two_loops}
        return self.predict_labels(compute[num_loops](X), k)

    def compute_distances_two_loops(self, X: ArrayLike) -> np.ndarray:
        """dists[i, j] = ‖X[i] − X_train[j]‖, one pair at a time.  (Q, D) -> (Q, N)"""
        queries, rows = _rows(X), _rows(self.X_train)
        dists = np.zeros((len(queries), len(rows)))
        for i in range(len(queries)):
            for j in range(len(rows)):
                dists[i, j] = np.sqrt(np.sum((queries[i] - rows[j]) ** 2))
        return dists

    def compute_distances_one_loop(self, X: ArrayLike) -> np.ndarray:
        """The same, with each query broadcast against all the rows."""
        queries, rows = _rows(X), _rows(self.X_train)
        dists = np.zeros((len(queries), len(rows)))
        for i in range(len(queries)):
            dists[i] = np.sqrt(np.sum((rows - queries[i]) ** 2, axis=1))
        return dists

    def compute_distances_no_loops(self, X: ArrayLike) -> np.ndarray:
        """The same from ‖x − y‖² = ‖x‖² + ‖y‖² − 2 x·y, which rounding can push below 0."""
        queries, rows = _rows(X), _rows(self.X_train)
        squares = np.sum(queries**2, axis=1)[:, None] + np.sum(rows**2, axis=1)
        return np.sqrt(np.maximum(squares - 2 * queries @ rows.T, 0))

    def predict_labels(self, dists: np.ndarray, k: int = 1) -> np.ndarray:
        """The commonest label among each query's k nearest rows.  (Q, N) -> (Q,)"""
        if not 1 <= k <= (n := len(self.y_train)):
            raise ValueError(f"k={k}, but the training set has {n} rows; use 1 to {n}")
        nearest = np.argsort(dists, axis=1, kind="stable")[:, :k]
        classes, labels = np.unique(self.y_train, return_inverse=True)
        distances = np.take_along_axis(np.asarray(dists, float), nearest, axis=1)
        return classes[vote(distances, labels[nearest], len(classes), "uniform", 1).argmax(axis=1)]

    def to_model(self, k: int = 1) -> Model:
        """The classifier as `save_model` stores it."""
        from shoal.estimators import KNNClassifier, Model

        return Model.around(KNNClassifier(k).fit(self.X_train, self.y_train))
