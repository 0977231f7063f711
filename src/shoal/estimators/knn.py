"""The k-nearest-neighbour classifier."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import MisfitError, check_choice, check_count, check_positive
from shoal.compute.blocks import blocks
from shoal.compute.devices import check_device
from shoal.data.rows import Rows
from shoal.estimators.base import Classifier
from shoal.estimators.preprocessing import Preprocessed, Shape
from shoal.estimators.scoring import MEANS_OF_ROWS, Verdicts
from shoal.estimators.trial import Trial
from shoal.estimators.weights import checked_class_weight, row_weights
from shoal.features.scaling import SCALINGS
from shoal.neighbors.votes import METRICS, WEIGHTS, Neighbors, renumbered
from shoal.nn.solver import State
from shoal.predict.classifiers import BATCH_NEIGHBORS, FittedKNN, check_neighbors
from shoal.predict.predictor import Predictor
from shoal.predict.steps import Step, transform
from shoal.progress import Progress, silent

SETTINGS = ("n_neighbors", "metric", "weights", "temperature", "device")


class KNNClassifier(Classifier):
    """Votes among the `n_neighbors` nearest training rows, which it finds exactly.

    `metric` is "l2", "l1" or "cosine". `weights` is "uniform", "distance" (1 / distance) or "exp"
    (exp(similarity / temperature)). Equal distances go to the lower index. A `scaling` puts a
    table's columns on one scale first. A `class_weight` multiplies a neighbour's vote.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        metric: str = "l2",
        weights: str = "uniform",
        temperature: float = 0.07,
        scaling: str = "none",
        class_weight: Any = None,
        device: str = "cpu",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.temperature = temperature
        self.scaling = scaling
        self.class_weight = class_weight
        self.device = device

    def fit(  # type: ignore[override]
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Keep the rows. As in scikit-learn there is no `sample_weight`: a weight is no copy."""
        return super().fit(X, y, X_val, y_val)

    def kneighbors(self, X: ArrayLike, n_neighbors: int | None = None) -> Neighbors:
        """The distances and indices of each row's neighbours, nearest first.  (Q, k), (Q, k)"""
        knn, k = (
            self.predictor().classifier,
            self.n_neighbors if n_neighbors is None else n_neighbors,
        )
        assert isinstance(knn, FittedKNN)
        check_count("n_neighbors", k)
        check_neighbors(k, len(knn.rows))
        queries = transform(self.predictor_.steps, Rows.accepted(X, self.spec_))
        return knn.index().search(queries[:], k)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each class's share of the vote.  (N, C)"""
        return self.predictor().predict_proba(X)

    def check_settings(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("metric", self.metric, METRICS)
        check_choice("weights", self.weights, WEIGHTS)
        check_positive("temperature", self.temperature)
        check_choice("scaling", self.scaling, SCALINGS)
        checked_class_weight(self.class_weight)
        check_device(self.device)

    def predictor(self) -> Predictor:
        """Nothing that was learnt depends on the `SETTINGS`, so they may change after `fit`."""
        predictor = super().predictor()
        knn = predictor.classifier
        assert isinstance(knn, FittedKNN)
        if all(getattr(knn, name) == getattr(self, name) for name in SETTINGS):
            return predictor
        self.check_settings()
        return replace(predictor, classifier=self._over(knn.rows))

    def train_after(self, data: Preprocessed, progress: Progress = silent) -> Predictor:
        """There is nothing to learn, and so nothing for validation data to choose."""
        return self.predictor_from({}, data)

    def is_exact(self, shape: Shape) -> bool:
        return True

    def stack_key(self, shape: Shape) -> Hashable:
        return self.metric, self.scaling, self.device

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
        steps = members[0]._scaling_of(data)
        rows, trials, usable = transform(steps, data.train), [Trial()] * len(members), {}
        for i, member in enumerate(members):
            try:
                usable[i] = member._over(member._weighted(rows))
            except MisfitError as error:
                trials[i] = Trial(error=str(error))
        if data.val is None or not usable:
            return trials
        val, widest = transform(steps, data.val), max(usable.values(), key=lambda m: m.n_neighbors)
        index, found = widest.index(), []
        for part in blocks(len(val), BATCH_NEIGHBORS // max(widest.n_neighbors, widest.width)):
            found.append(index.search(val[part], widest.n_neighbors))
            progress(part.stop / len(val))
        sparse = widest.width > widest.n_neighbors and data.scoring in MEANS_OF_ROWS
        judge = _sparse_verdicts if sparse else _dense_verdicts
        for i, verdicts in zip(
            usable, judge([*usable.values()], found, val, data.scoring), strict=True
        ):
            trials[i] = Trial().judged(verdicts)
        return trials

    def predictor_from(self, state: State, data: Preprocessed) -> Predictor:
        steps = self._scaling_of(data)
        knn = self._over(self._weighted(transform(steps, data.train)))
        return Predictor(data.spec, (*data.steps, *steps), knn, data.train.classes)

    def _scaling_of(self, data: Preprocessed) -> tuple[Step, ...]:
        return () if self.scaling == "none" else (data.scaler(self.scaling),)

    def _weighted(self, rows: Rows) -> Rows:
        if self.class_weight is None:
            return rows
        return replace(rows, weights=row_weights(rows, checked_class_weight(self.class_weight)))

    def _over(self, rows: Rows) -> FittedKNN:
        check_neighbors(self.n_neighbors, len(rows))
        return FittedKNN(rows, *(getattr(self, name) for name in SETTINGS))


def _dense_verdicts(
    models: list[FittedKNN], found: list[Neighbors], val: Rows, scoring: str
) -> Iterator[Verdicts]:
    """For models over the same rows, from the neighbours of each block of `val`."""
    return (Verdicts.of(map(knn.votes, found), val, knn.score_kind, scoring) for knn in models)


def _sparse_verdicts(
    models: list[FittedKNN], found: list[Neighbors], val: Rows, scoring: str
) -> Iterator[Verdicts]:
    """The same where classes outnumber neighbours: only the neighbours' classes get a column."""
    labels = [models[0].rows.labels[some.indices] for some in found]
    columns = list(map(renumbered, labels))
    own = np.where(np.vstack(labels) == val.labels[:, None], np.vstack(columns), -1).max(axis=1)

    for knn in models:
        shares = map(knn.votes, found, columns, strict=True)
        yield Verdicts.of(shares, val, knn.score_kind, scoring, own)
