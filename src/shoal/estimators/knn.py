"""The k-nearest-neighbour classifier."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import MisfitError, check_choice, check_count, check_positive
from shoal.compute.blocks import blocks
from shoal.compute.devices import check_device
from shoal.data.rows import Rows
from shoal.estimators.base import Classifier
from shoal.estimators.preprocessing import Preprocessed, Shape
from shoal.estimators.trial import Trial
from shoal.neighbors.votes import METRICS, WEIGHTS, Neighbors
from shoal.nn.solver import State
from shoal.predict.classifiers import BATCH_NEIGHBORS, FittedKNN, check_neighbors
from shoal.predict.predictor import Predictor
from shoal.progress import Progress, silent

SETTINGS = ("n_neighbors", "metric", "weights", "temperature", "device")


class KNNClassifier(Classifier):
    """Votes among the `n_neighbors` nearest training rows, which it finds exactly.

    `metric` is "l2", "l1" or "cosine". `weights` is "uniform", "distance" (1 / distance) or "exp"
    (exp(similarity / temperature)). Equal distances go to the lower index.
    """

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
        knn, k = (
            self.predictor().classifier,
            self.n_neighbors if n_neighbors is None else n_neighbors,
        )
        assert isinstance(knn, FittedKNN)
        check_count("n_neighbors", k)
        check_neighbors(k, len(knn.rows))
        return knn.index().search(Rows.accepted(X, self.spec_)[:], k)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's share of the vote.  (N, C)"""
        return self.predictor().predict_proba(X)

    def check_settings(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("metric", self.metric, METRICS)
        check_choice("weights", self.weights, WEIGHTS)
        check_positive("temperature", self.temperature)
        check_device(self.device)

    def predictor(self) -> Predictor:
        """Nothing that was learnt depends on the settings, so they may change after `fit`."""
        predictor = super().predictor()
        knn = predictor.classifier
        assert isinstance(knn, FittedKNN)
        if all(getattr(knn, name) == getattr(self, name) for name in SETTINGS):
            return predictor
        self.check_settings()
        return replace(predictor, classifier=self._over(knn.rows))

    def train_after(self, data: Preprocessed) -> Predictor:
        """There is nothing to learn, and so nothing for validation data to choose."""
        return self.predictor_from({}, data)

    def stack_key(self, shape: Shape) -> Hashable:
        return self.metric, self.device

    def training_bytes(self, shape: Shape) -> int:
        return 0

    @classmethod
    def train_together(
        cls,
        members: Sequence[Self],
        data: Preprocessed,
        states: Sequence[State] = (),
        until: float = 1.0,
        progress: Progress = silent,
    ) -> list[Trial]:
        """Score every k and every vote rule from one search."""
        trials, usable = [Trial()] * len(members), {}
        for i, member in enumerate(members):
            try:
                usable[i] = member._over(data.train)
            except MisfitError as error:
                trials[i] = Trial(error=str(error))
        if (val := data.val) is None or not usable:
            return trials
        widest = max(usable.values(), key=lambda knn: knn.n_neighbors)
        index, correct = widest.index(), dict.fromkeys(usable, 0)
        for part in blocks(len(val), BATCH_NEIGHBORS // max(widest.n_neighbors, widest.width)):
            found = index.search(val[part], widest.n_neighbors)
            for i, knn in usable.items():
                correct[i] += int(np.sum(knn.votes(found).argmax(axis=1) == val.labels[part]))
            progress(part.stop / len(val))
        for i, count in correct.items():
            trials[i] = Trial(count / len(val))
        return trials

    def predictor_from(self, state: State, data: Preprocessed) -> Predictor:
        return Predictor(data.spec, data.steps, self._over(data.train), data.train.classes)

    def _over(self, rows: Rows) -> FittedKNN:
        check_neighbors(self.n_neighbors, len(rows))
        return FittedKNN(rows, *(getattr(self, name) for name in SETTINGS))
