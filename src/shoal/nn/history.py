"""What the Solver records of a stack of M models."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

BLOWN_UP = 1e6  # a loss this many times the first one has diverged


class History:
    """Each model's loss at every step, its accuracies at every check, and whether it diverged."""

    def __init__(self, models: int) -> None:
        self.train_accuracy = np.empty((models, 0))
        self.val_accuracy = np.empty((models, 0))
        self.diverged = np.zeros(models, bool)
        self._losses = [np.empty((models, 0))]
        self._first_loss: np.ndarray | None = None

    @classmethod
    def of(cls, curves: Sequence[Mapping[str, np.ndarray]]) -> Self:
        """From each model's own `curves`."""
        history = cls(len(curves))
        history.add_losses(np.stack([each["loss"] for each in curves]))
        history.train_accuracy = np.stack([each["train_accuracy"] for each in curves])
        history.val_accuracy = np.stack([each["val_accuracy"] for each in curves])
        return history

    @property
    def loss(self) -> np.ndarray:
        return np.hstack(self._losses)

    def add_losses(self, losses: np.ndarray) -> None:
        """Those of some more steps.  (M, steps)"""
        self._losses.append(losses)
        if self._first_loss is None:
            self._first_loss = losses[:, :1]
        sound = losses < BLOWN_UP * np.maximum(self._first_loss, 1)  # false for NaN too
        self.diverged |= ~sound.all(axis=1)

    def add_accuracies(self, train: np.ndarray, val: np.ndarray) -> None:
        self.train_accuracy = np.column_stack([self.train_accuracy, train])
        self.val_accuracy = np.column_stack([self.val_accuracy, val])

    def curves(self) -> dict[str, np.ndarray]:
        return {
            "loss": self.loss,
            "train_accuracy": self.train_accuracy,
            "val_accuracy": self.val_accuracy,
        }
