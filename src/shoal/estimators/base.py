"""What the classifiers have in common: each kind trains many settings together.

A plain `fit` is a group of one, and a `Sweep` is a few large groups.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from shoal.compute.blocks import blocks
from shoal.compute.devices import resident
from shoal.estimators.examples import Examples, checked_examples
from shoal.inputs.arrays import as_rows
from shoal.nn.solver import State
from shoal.progress import Progress, silent

BATCH_SCORES = 2**22  # held at a time, where only the best class of each row is wanted


@dataclass(frozen=True)
class Outcome:
    """How one member of a group fared."""

    score: float = np.nan  # accuracy on the validation examples
    state: State = field(default_factory=dict)  # to `adopt` if finished, or else to continue from
    finished: bool = True
    error: ValueError | None = None


@dataclass(frozen=True)
class Stretch:
    """A part of training: from `states`, or else from the start, until a share of the whole."""

    states: Sequence[State] = ()
    until: float = 1.0
    progress: Progress = silent


class Classifier(ClassifierMixin, BaseEstimator, ABC):
    stored: ClassVar[tuple[str, ...]]  # the fitted attributes that go into a model file
    exact: ClassVar[bool]  # whether results are the same, to the bit, on any number of threads
    device: str
    classes_: np.ndarray

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """Learn from rows (N, D) or images (N, H, W, C), and their labels."""
        self.check_settings()
        return self.fit_examples(*checked_examples(self, X, y, X_val, y_val))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The label of each row. A tie goes to the smaller label."""
        rows = self._checked(X)
        parts = blocks(len(rows), BATCH_SCORES // len(self.classes_))
        best = [self.class_scores(rows[part]).argmax(axis=1) for part in parts]
        return self.classes_[np.concatenate(best)]

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """`predict_proba` from `class_scores`."""
        return scores

    def fit_examples(self, train: Examples, val: Examples | None) -> Self:
        with resident():
            (outcome,) = self.train_together([self], train, val, Stretch())
        if outcome.error:
            raise outcome.error
        return self.adopt(outcome.state, train)

    def adopt(self, state: State, train: Examples) -> Self:
        """Become the fitted classifier that a finished `Outcome` describes."""
        self.classes_, self.n_features_in_ = train.classes, train.width
        self.input_shape_: tuple[int, ...] = getattr(self, "input_shape_", (train.width,))
        return self

    @abstractmethod
    def check_settings(self) -> None:
        """Raise a ValueError that names the first setting that is wrong."""

    @abstractmethod
    def group_key(self) -> Hashable:
        """Classifiers of one class with equal keys can train together."""

    @abstractmethod
    def training_bytes(self, n_rows: int, n_features: int, n_classes: int) -> int:
        """The memory that this member adds to its group."""

    @classmethod
    @abstractmethod
    def train_together(
        cls, members: Sequence[Self], train: Examples, val: Examples | None, stretch: Stretch
    ) -> list[Outcome]:
        """Train and score a group, without changing its members."""

    @abstractmethod
    def class_scores(self, X: np.ndarray) -> np.ndarray:
        """For checked rows, a score for each class, highest for the prediction.  (N, C)"""

    def _checked(self, X: ArrayLike) -> np.ndarray:
        if not hasattr(self, "classes_"):
            check_is_fitted(self, "classes_")
        return as_rows(self, X)
