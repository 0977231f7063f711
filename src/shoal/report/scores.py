"""How good some predictions are."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

Z = 1.959964  # of a 95% interval
TOP = 5
THRESHOLDS = (0.0, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
SCORE_NAMES = {"accuracy": "accuracy", "balanced": "balanced accuracy", "log-loss": "log loss"}


def interval(accuracy: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval, which stays sensible for few rows and near 100%."""
    centre = accuracy + Z**2 / (2 * count)
    reach = Z * math.sqrt(accuracy * (1 - accuracy) / count + Z**2 / (4 * count**2))
    shrink = 1 + Z**2 / count
    return max((centre - reach) / shrink, 0), min((centre + reach) / shrink, 1)


def interval_text(accuracy: float, count: int) -> str:
    low, high = interval(accuracy, count)
    return f"{100 * low:.1f}–{high:.1%}"


def as_shown(value: float, score: str) -> float:
    """Sweeps maximise, so they hold minus the log loss."""
    return -value if score == "log-loss" else value


def score_text(value: float, score: str) -> str:
    return f"{as_shown(value, score):.3f}" if score == "log-loss" else f"{value:.1%}"


class Threshold(NamedTuple):
    """What is left if only the predictions that score at least `threshold` are kept."""

    threshold: float
    rows: int
    coverage: float  # their share of all rows
    precision: float | None  # the share of them that is right


@dataclass(frozen=True)
class Scores:
    """For each row: its class, the predicted class, and how badly the model did."""

    classes: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    deficit: np.ndarray  # the predicted class's score less the true class's
    in_top: np.ndarray  # whether the true class is among the `TOP` best; a tie counts against it
    confidence: np.ndarray | None = None  # the predicted class's probability or share of the vote

    @classmethod
    def of(
        cls,
        blocks: Iterable[np.ndarray],
        truth: np.ndarray,
        classes: np.ndarray,
        as_shares: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> Scores:
        """From blocks of class scores (n, C). A true class beyond those C is always missed.

        `as_shares` turns the scores into probabilities or vote shares, if they stand for such.
        """
        found, done = [], 0
        for scores in blocks:
            wanted, done = truth[done : done + len(scores)], done + len(scores)
            known, predicted = wanted < scores.shape[1], scores.argmax(axis=1)
            own = scores[np.arange(len(scores)), np.where(known, wanted, 0)]
            own = np.where(known, own, scores.min(axis=1))
            as_high = np.sum(scores >= own[:, None], axis=1)
            in_top = (predicted == wanted) | (known & (as_high <= TOP))
            confidence = [as_shares(scores).max(axis=1)] if as_shares else []
            found.append((predicted, scores.max(axis=1) - own, in_top, *confidence))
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
        return float(self.in_top.mean()) if len(self.classes) >= 2 * TOP else None

    @property
    def majority_share(self) -> float:
        """The accuracy of always naming the largest class."""
        return float(self.counts[0].max() / len(self.truth))

    @property
    def thresholds(self) -> list[Threshold]:
        """Empty for margins, which have no scale."""
        if self.confidence is None:
            return []
        right, found = self.predicted == self.truth, []
        for threshold in THRESHOLDS:
            kept = right[self.confidence >= threshold - 1e-7]  # 7 votes of 10 may round below 0.7
            precision = float(kept.mean()) if len(kept) else None
            found.append(Threshold(threshold, len(kept), len(kept) / len(right), precision))
        return found

    @cached_property
    def counts(self) -> np.ndarray:
        """For each class: its rows, the rows taken for it, and the rows of it that were right."""
        groups = self.truth, self.predicted, self.truth[self.predicted == self.truth]
        return np.array([np.bincount(group, minlength=len(self.classes)) for group in groups])

    @property
    def mistakes(self) -> int:
        return int(np.sum(self.predicted != self.truth))

    def beats_largest_class(self, balanced: bool) -> bool:
        """Whether the model does better than always naming it, by more than the noise."""
        if not balanced:
            return interval(self.accuracy, len(self.truth))[0] > self.majority_share
        rows = self.counts[0][self.counts[0] > 0]
        # A mean of recalls is about as noisy as an accuracy on so many rows.
        count = round(len(rows) ** 2 / np.sum(1 / rows))
        return interval(self.balanced_accuracy, count)[0] > 1 / len(rows)

    def commonest_pairs(self, with_right: bool = False) -> np.ndarray:
        """(P, 3): a true class, the class that it was taken for, and how often."""
        kept = with_right | (self.predicted != self.truth)
        size = len(self.classes)
        codes = self.truth[kept].astype(np.int64) * size + self.predicted[kept]
        codes, counts = np.unique(codes, return_counts=True)
        return np.column_stack([*np.divmod(codes, size), counts])[np.argsort(-counts, stable=True)]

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
            "majority_share": self.majority_share,
            "thresholds": [threshold._asdict() for threshold in self.thresholds],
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
