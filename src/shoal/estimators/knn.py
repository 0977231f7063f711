"""The k-nearest-neighbour classifier."""

from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_choice, check_count, check_positive
from shoal.compute.blocks import blocks
from shoal.compute.devices import check_device
from shoal.estimators.base import Classifier, Outcome, Stretch
from shoal.estimators.examples import Examples
from shoal.neighbors import METRICS, WEIGHTS, Index, Neighbors, vote
from shoal.nn.solver import State

BATCH_VALUES = 2**22  # neighbours and votes held at a time


class KNNClassifier(Classifier):
    """Votes among the `n_neighbors` nearest training rows, which it finds exactly.

    `metric` is "l2", "l1" or "cosine". `weights` is "uniform", "distance" (1 / distance) or "exp"
    (exp(similarity / temperature)). Equal distances go to the lower index.
    """

    stored = ("classes_", "rows_", "labels_")
    exact = True

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        metric: str = "l2",
        weights: str = "uniform",
        temperature: float = 0.07,
        device: str = "cpu",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.temperature = temperature
        self.device = device

    def kneighbors(self, X: ArrayLike, n_neighbors: int | None = None) -> Neighbors:
        """The distances and indices of each row's neighbours, nearest first.  (Q, k), (Q, k)"""
        queries = self._checked(X)
        return self._search(queries, self.n_neighbors if n_neighbors is None else n_neighbors)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's share of the vote.  (N, C)"""
        return self.class_scores(self._checked(X))

    def class_scores(self, X: np.ndarray) -> np.ndarray:
        parts = blocks(len(X), BATCH_VALUES // self.n_neighbors)
        found = (self._search(X[part], self.n_neighbors) for part in parts)
        return np.vstack([self._vote(near, self.labels_, len(self.classes_)) for near in found])

    def check_settings(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("metric", self.metric, METRICS)
        check_choice("weights", self.weights, WEIGHTS)
        check_positive("temperature", self.temperature)
        check_device(self.device)

    def group_key(self) -> Hashable:
        return self.metric, self.device

    def training_bytes(self, n_rows: int, n_features: int, n_classes: int) -> int:
        return 0

    @classmethod
    def train_together(
        cls, members: Sequence[Self], train: Examples, val: Examples | None, stretch: Stretch
    ) -> list[Outcome]:
        """Score every k and every vote rule from one search."""
        errors = [_too_few_rows(member.n_neighbors, len(train)) for member in members]
        usable = [i for i, error in enumerate(errors) if not error]
        if val is None or not usable:
            return [Outcome(error=error) for error in errors]
        index, labels = Index(train.inputs, members[0].metric, members[0].device), train.labels
        queries, truth, n_classes = val.inputs, val.labels, len(train.classes)
        k = max(members[i].n_neighbors for i in usable)
        correct = np.where([error is None for error in errors], 0.0, np.nan)
        for part in blocks(len(queries), BATCH_VALUES // max(k, n_classes)):
            found = index.search(queries[part], k)
            for i in usable:
                shares = members[i]._vote(found, labels, n_classes)
                correct[i] += np.sum(shares.argmax(axis=1) == truth[part])
            stretch.progress(part.stop / len(queries))
        return [Outcome(n / len(val), error=e) for n, e in zip(correct, errors, strict=True)]

    def adopt(self, state: State, train: Examples) -> Self:
        self.rows_, self.labels_ = train.inputs, train.labels
        self._indexes: dict[Hashable, Index] = {}
        return super().adopt(state, train)

    def _search(self, queries: np.ndarray, k: int) -> Neighbors:
        self.check_settings()
        check_count("n_neighbors", k)
        if error := _too_few_rows(k, len(self.rows_)):
            raise error
        indexes = self.__dict__.setdefault("_indexes", {})  # a loaded classifier starts with none
        index = indexes.setdefault(self.group_key(), Index(self.rows_, self.metric, self.device))
        return index.search(queries, k)

    def _vote(self, found: Neighbors, labels: np.ndarray, n_classes: int) -> np.ndarray:
        distances, indices = (array[:, : self.n_neighbors] for array in found)
        return vote(distances, labels[indices], n_classes, self.weights, self.temperature)


def _too_few_rows(k: int, n: int) -> ValueError | None:
    message = f"n_neighbors={k}, but the training set has n_samples={n}; use 1 to {n}"
    return ValueError(message) if k > n else None
