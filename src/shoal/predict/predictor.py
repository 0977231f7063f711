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

    def score_batches(self, X: Any) -> Iterator[np.ndarray]:
        """`scores`, for a batch at a time. X may also be `Rows` from a reader."""
        rows = Rows.accepted(X, self.spec)
        widest = max([self.spec.width, *(step.width for step in self.steps)])
        size = min(BATCH_VALUES // widest, BATCH_SCORES // len(self.classes))
        for part in blocks(len(rows), size):
            batch = rows.subset(part).decoded()
            scored = transform((*self.steps, self.classifier), batch)
            # With flips, an image's scores are averaged with its mirror image's.
            views = scored.source.reshape(-1, len(batch), len(self.classes))
            yield views.mean(axis=0) if scored.mirrored else views[0]

    def on(self, device: str) -> Self:
        steps = tuple(on_device(step, device) for step in self.steps)
        return replace(self, steps=steps, classifier=on_device(self.classifier, device))

    def __repr__(self) -> str:
        return f"Predictor of {len(self.classes):,} classes from inputs of shape {self.spec.shape}"
