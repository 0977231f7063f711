"""How good some predictions are."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

Z = 1.959964  # of a 95% interval
TOP = 5


def interval(accuracy: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval, which stays sensible for few rows and near 100%."""
    centre = accuracy + Z**2 / (2 * count)
    reach = Z * math.sqrt(accuracy * (1 - accuracy) / count + Z**2 / (4 * count**2))
    shrink = 1 + Z**2 / count
    return max((centre - reach) / shrink, 0), min((centre + reach) / shrink, 1)


def interval_text(accuracy: float, count: int) -> str:
    low, high = interval(accuracy, count)
    return f"{100 * low:.1f}–{high:.1%}"


@dataclass(frozen=True)
class Scores:
    """For each row: its class, the predicted class, and how badly the model did."""

    classes: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    deficit: np.ndarray  # the predicted class's score less the true class's
    place: np.ndarray  # how many other classes score at least as high as the true one

    @classmethod
    def of(cls, blocks: Iterable[np.ndarray], truth: np.ndarray, classes: np.ndarray) -> "Scores":
        """From blocks of class scores (n, C). A true class beyond those C is always missed."""
        found, done = [], 0
        for scores in blocks:
            wanted, done = truth[done : done + len(scores)], done + len(scores)
            known = wanted < scores.shape[1]
            own = scores[np.arange(len(scores)), np.where(known, wanted, 0)]
            own = np.where(known, own, scores.min(axis=1))
            place = np.sum(scores >= own[:, None], axis=1) - 1
            found.append((scores.argmax(axis=1), scores.max(axis=1) - own, place))
        return cls(classes, truth, *map(np.concatenate, zip(*found, strict=True)))

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.predicted == self.truth))

    @property
    def balanced_accuracy(self) -> float:
        rows, _, right = self.counts
        return float(np.mean(right[rows > 0] / rows[rows > 0]))

    @property
    def top5_accuracy(self) -> float | None:
        """None for few classes, of which nearly all are among the best five."""
        return float(np.mean(self.place < TOP)) if len(self.classes) >= 2 * TOP else None

    @cached_property
    def counts(self) -> np.ndarray:
        """For each class: its rows, the rows taken for it, and the rows of it that were right."""
        groups = self.truth, self.predicted, self.truth[self.predicted == self.truth]
        return np.array([np.bincount(group, minlength=len(self.classes)) for group in groups])

    def worst_mistakes(self, count: int) -> np.ndarray:
        wrong = np.flatnonzero(self.predicted != self.truth)
        return wrong[np.argsort(-self.deficit[wrong], kind="stable")[:count]]

    def confusion(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The classes shown, which are those in most mistakes, and the matrix among them."""
        rows, taken, right = self.counts
        shown = np.sort(np.argsort(2 * right - rows - taken, kind="stable")[:most])
        inside = np.isin(self.truth, shown) & np.isin(self.predicted, shown)
        matrix = np.zeros((len(shown), len(shown)), int)
        cells = tuple(np.searchsorted(shown, a[inside]) for a in (self.truth, self.predicted))
        np.add.at(matrix, cells, 1)
        return shown, matrix

    def as_json(self) -> dict[str, Any]:
        return {
            "rows": len(self.truth),
            "accuracy": self.accuracy,
            "interval": interval(self.accuracy, len(self.truth)),
            "balanced_accuracy": self.balanced_accuracy,
            "top5_accuracy": self.top5_accuracy,
            "per_class": [
                {
                    "class": name,
                    "rows": count,
                    "recall": hits / count if count else None,
                    "precision": hits / taken if taken else None,
                }
                for name, count, taken, hits in zip(
                    self.classes.tolist(), *self.counts.tolist(), strict=True
                )
            ],
        }
