"""All that was fitted, and the one loop that scores inputs with it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from shoal.compute.blocks import blocks
from shoal.data.rows import Rows
from shoal.data.seen import Seen
from shoal.inputs.spec import InputSpec
from shoal.predict.classifiers import FittedKNN, FittedNet
from shoal.predict.steps import BATCH_VALUES, Step, on_device, transform
from shoal.predict.unknown import UnknownTest

BATCH_SCORES = 2**22  # held at a time


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """Inputs that match `spec` go through `steps`, and then `classifier` scores the `classes`.

    Its methods take arrays, data frames and photos: paths, files' bytes or Pillow images.
    """

    spec: InputSpec
    steps: tuple[Step, ...]
    classifier: FittedNet | FittedKNN
    classes: np.ndarray
    # What the commands know about the data that it was trained on:
    label: str | None = None  # the column of labels, if one was chosen
    seen: Seen | None = None  # its rows
    unknown_test: UnknownTest | None = None  # only a model on embeddings has one

    def predict(self, X: Any) -> np.ndarray:
        """The label of each input. A tie goes to the smaller label."""
        return self.classes[np.concatenate([some.argmax(axis=1) for some in self.score_batches(X)])]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, or its share of kNN's vote.  (N, C)"""
        if self.classifier.score_kind == "margin":
            raise ValueError("an SVM's scores are margins, not probabilities; use scores")
        return self.classifier.reported(self.scores(X))

    def scores(self, X: Any) -> np.ndarray:
        """A score for each class, highest for the prediction.  (N, C)"""
        return np.vstack(list(self.score_batches(X)))

    def unknown(self, X: Any) -> np.ndarray:
        """Whether each input is unlike all the training rows; never, with no `unknown_test`."""
        return np.concatenate([self._unknown(batch) for batch in self._embedded_batches(X)])

    def score_batches(self, X: Any) -> Iterator[np.ndarray]:
        """`scores`, for a batch at a time. X may also be `Rows` from a reader."""
        return map(self._scores, self._embedded_batches(X))

    def answer_batches(self, X: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`scores` and `unknown` for a batch at a time, with each input embedded once."""
        return ((self._scores(batch), self._unknown(batch)) for batch in self._embedded_batches(X))

    @property
    def embedding_steps(self) -> int:
        """How many of the steps come before the test for unknown inputs."""
        return self.unknown_test.after_steps if self.unknown_test else 0

    def _embedded_batches(self, X: Any) -> Iterator[Rows]:
        rows = Rows.accepted(X, self.spec)
        widest = max([self.spec.width, *(step.width for step in self.steps)])
        size = min(BATCH_VALUES // widest, BATCH_SCORES // len(self.classes))
        for part in blocks(len(rows), size):
            yield transform(self.steps[: self.embedding_steps], rows.subset(part).decoded())

    def _scores(self, batch: Rows) -> np.ndarray:
        scored = transform((*self.steps[self.embedding_steps :], self.classifier), batch)
        # With flips, an image's scores are averaged with its mirror image's.
        views = scored.source.reshape(-1, len(batch), len(self.classes))
        return views.mean(axis=0) if scored.mirrored else views[0]

    def _unknown(self, batch: Rows) -> np.ndarray:
        return self.unknown_test(batch) if self.unknown_test else np.zeros(len(batch), bool)

    def on(self, device: str) -> Self:
        steps = tuple(on_device(step, device) for step in self.steps)
        return replace(self, steps=steps, classifier=on_device(self.classifier, device))

    def __repr__(self) -> str:
        return f"Predictor of {len(self.classes):,} classes from inputs of shape {self.spec.shape}"
