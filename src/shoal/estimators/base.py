"""What the classifiers have in common: each kind trains many settings together.

A plain `fit` is a stack of one, and a `Sweep` is a few large stacks.
"""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, Self

from shoal.compute.devices import resident
from shoal.data.rows import Rows
from shoal.estimators.front import PredictingEstimator
from shoal.estimators.preprocessing import Preprocessed, Shape
from shoal.estimators.trial import Trial
from shoal.nn.solver import State
from shoal.predict.predictor import Predictor
from shoal.progress import Progress, silent


class Classifier(PredictingEstimator):
    device: str
    class_weight: Any

    def train(self, rows: Rows, val: Rows | None = None) -> Predictor:
        return self.train_after(Preprocessed.unchanged(rows, val))

    def train_after(self, data: Preprocessed, progress: Progress = silent) -> Predictor:
        with resident():
            (trial,) = self.train_together([self], data, progress=progress)
        if trial.error:
            raise ValueError(trial.error)
        return self.predictor_from(trial.state, data)

    def check_suits(self, shape: Shape) -> None:
        """Raise a `MisfitError` if its settings cannot be resolved for features of this shape."""

    @abstractmethod
    def is_exact(self, shape: Shape) -> bool:
        """Whether its results are the same, to the bit, on any number of threads."""

    @abstractmethod
    def stack_key(self, shape: Shape) -> Hashable:
        """Classifiers of one class with equal keys can train together."""

    @abstractmethod
    def training_bytes(self, shape: Shape) -> int:
        """The memory that this member adds to its stack."""

    @classmethod
    @abstractmethod
    def train_together(
        cls,
        members: Sequence[Self],
        data: Preprocessed,
        states: Sequence[State] = (),
        until: float = 1.0,
        progress: Progress = silent,
    ) -> list[Trial]:
        """Train from `states`, or else from the start, `until` a share of the whole; then score."""

    @abstractmethod
    def predictor_from(self, state: State, data: Preprocessed) -> Predictor:
        """The predictor that a finished trial's state describes."""
