"""What a model made of the validation rows, and the score that a sweep gives it for that."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from shoal.data.rows import Rows
from shoal.estimators.front import margins
from shoal.nn.losses import softmax

MEANS_OF_ROWS = ("accuracy", "balanced_accuracy", "neg_log_loss")
SAMPLED_SCORES = 2**20
LEAST_PROBABILITY = 1e-15


def check_scoring(scoring: Any, has_probabilities: bool) -> None:
    if not isinstance(scoring, str) or scoring not in get_scorer_names():
        raise ValueError(
            f"scoring={scoring!r}; use {', '.join(map(repr, MEANS_OF_ROWS))}, "
            "or the name of another of scikit-learn's scores"
        )
    if not has_probabilities and scoring.startswith(("neg_log", "neg_brier", "roc_auc_ov")):
        raise ValueError(f"scoring={scoring!r} needs probabilities, which an SVM does not give")


@dataclass(frozen=True, eq=False)
class Verdicts:
    """The little that is kept of a model's scores for some labelled rows."""

    right: np.ndarray  # (N,) whether it predicted each row's label
    merit: np.ndarray  # (N,) each row's share of the score, if that is a mean of rows
    weights: np.ndarray  # (N,) of the rows in that mean
    score: float
    sampled_scores: np.ndarray  # (n, C) of a few rows, to fit a temperature on; or (n, 0)
    sampled_labels: np.ndarray

    @classmethod
    def of(
        cls,
        blocks: Iterable[np.ndarray],
        rows: Rows,
        kind: str,
        scoring: str,
        own_columns: np.ndarray | None = None,
    ) -> Self:
        """From blocks of raw scores (n, C), which are of that `score_kind` once reported.

        If the scores leave classes out, `own_columns` has that of each row's label, or −1.
        """
        wanted = rows.labels if own_columns is None else own_columns
        stride = sample_stride(rows)
        columns = len(rows.classes) if kind == "probability" else 0
        right, logs, sampled, whole, done = [], [], [], [], 0
        for scores in blocks:
            labels = wanted[done : done + len(scores)]
            right.append(scores.argmax(axis=1) == labels)
            sampled.append(scores[-done % stride :: stride, :columns].copy())
            if scoring == "neg_log_loss":
                own = _reported(scores, kind)[np.arange(len(labels)), labels] * (labels >= 0)
                logs.append(np.log(np.maximum(own, LEAST_PROBABILITY)))
            elif scoring not in MEANS_OF_ROWS:
                whole.append(scores)
            done += len(scores)
        merit = np.concatenate(logs or right)
        weights = _weights(rows, scoring)
        score = float(np.average(merit, weights=weights)) if weights.any() else 0.0
        if whole:
            score = _by_scikit_learn(np.vstack(whole), rows, kind, scoring)
        some = np.vstack(sampled, dtype=np.float32), rows.labels[::stride]
        return cls(np.concatenate(right), merit, weights, score, *some)

    @classmethod
    def pooled(cls, folds: list[Self]) -> Self:
        """Of all the folds' rows. Its score is the mean of theirs."""

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(fold, name) for fold in folds])

        weights = np.concatenate([fold.weights / (fold.weights.sum() or 1) for fold in folds])
        score = float(np.mean([fold.score for fold in folds]))
        sampled = joined("sampled_scores"), joined("sampled_labels")
        return cls(joined("right"), joined("merit"), weights, score, *sampled)

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    def lag_behind(self, other: Self) -> float:
        """By how many standard errors it trails `other`, compared row by row on the same rows.

        For accuracy this is McNemar's z, by which n rows can never show more than √n.
        """
        gaps = (other.merit.astype(float) - self.merit) * self.weights
        return float(gaps.sum() / np.linalg.norm(gaps)) if gaps.sum() > 0 else 0.0


def sample_stride(rows: Rows) -> int:
    """Their `Verdicts` keep the scores of rows[::stride]."""
    return len(rows) * len(rows.classes) // SAMPLED_SCORES + 1


def _reported(scores: np.ndarray, kind: str) -> np.ndarray:
    return softmax(scores.astype(np.float64)) if kind == "probability" else scores


def _weights(rows: Rows, scoring: str) -> np.ndarray:
    own = np.ones(len(rows)) if rows.weights is None else rows.weights
    if scoring != "balanced_accuracy" or not own.any():
        return own
    # Rows of classes that training lacked count as one more class.
    totals = np.bincount(rows.labels + 1, own)
    return own / np.where(totals > 0, totals, 1)[rows.labels + 1]


class _Answers(ClassifierMixin, BaseEstimator):
    """Scores that are known already, as the classifier that a scorer wants to call."""

    def __init__(self, scores: np.ndarray, kind: str) -> None:
        self.scores, self.kind, self.classes_ = scores, kind, np.arange(scores.shape[1])

    def predict(self, X: None) -> np.ndarray:
        return self.scores.argmax(axis=1)

    def predict_proba(self, X: None) -> np.ndarray:
        return _reported(self.scores, self.kind)

    def decision_function(self, X: None) -> np.ndarray:
        return margins(self.scores)


def _by_scikit_learn(scores: np.ndarray, rows: Rows, kind: str, scoring: str) -> float:
    answers = _Answers(scores, kind)
    return float(get_scorer(scoring)(answers, None, rows.labels, sample_weight=rows.weights))
