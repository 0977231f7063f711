"""The probability that each row's label is wrong.

A row's true class k is drawn from softmax(a · logit + b · log votes), where the logits are held
out and the votes are its neighbours'. It is then labelled j with the probability T[k, j].
Expectation-maximisation fits a, b and T to the given labels, and Bayes' rule gives the doubt. So
where labels are seldom wrong, even a sure model raises little doubt.

Mistakes are taken to fall on each label in proportion to its rows, except between those pairs of
classes that are mixed up clearly more often.
"""

from typing import NamedTuple

import numpy as np

from shoal.data.rows import Rows
from shoal.neighbors.votes import Neighbors
from shoal.nn.losses import softmax
from shoal.progress import Progress
from shoal.workflows.audit.held_out import Candidates, dealt_folds, held_out_candidates

WORTH_A_LOOK = 0.5  # the doubt above which a label is likelier wrong than right
LEAST_ROWS, LEAST_SEPARATE = 5, 3  # of a class whose labels can be judged
FADING, LEAST_VOTE = 3, 0.02  # the last neighbour's vote counts exp(−FADING) times the first's
STEPS, FIRST_RATE, LEAST_RATE, MOST_RATE = 25, 0.05, 1e-3, 0.5
# Where classes lie far apart, an unsure model would explain wrong labels as well as noise does.
# So (a, b) has a Gaussian prior, which decides on few rows, and a floor.
USUAL_BLEND, PRECISION, LEAST_BLEND = np.array([1.0, 1.5]), 3, np.array([0.3, 0.0])
CLEARLY = 4  # standard deviations above a pair's even share of the mistakes


class Doubts(NamedTuple):
    doubt: np.ndarray  # (N,)
    predicted: np.ndarray  # (N,) the class that the features speak for
    judged: np.ndarray  # (C,) whether a class has enough rows; if not, no doubt is worth a look


def doubts(
    rows: Rows,
    neighbors: Neighbors,
    first_related: np.ndarray,
    seed: int,
    progress: Progress,
) -> Doubts:
    """Rows that agree in `first_related` never vouch for each other."""
    labels, count = rows.labels, len(rows.classes)
    separate = np.bincount(np.unique(first_related * count + labels) % count, minlength=count)
    judged = (np.bincount(labels, minlength=count) >= LEAST_ROWS) & (separate >= LEAST_SEPARATE)
    if judged.sum() < 2:
        return Doubts(np.zeros(len(rows)), labels, np.zeros(count, bool))
    fold_of, counted = dealt_folds(labels, first_related, seed), judged[labels]
    found, trusted = held_out_candidates(rows, fold_of, ~counted, progress)
    may_vote = trusted[neighbors.indices] & (
        first_related[neighbors.indices] != first_related[:, None]
    )
    votes = _votes(found, labels[neighbors.indices], neighbors.distances, may_vote)
    evidence = np.stack([found.logits, np.log(votes + LEAST_VOTE)], dtype=np.float64)
    by_features, posterior = _fitted(evidence, found.classes, counted)
    doubt = posterior[:, 1:].sum(axis=1)
    # A doubted row is told the likeliest other class, even where its own leads by a little.
    best = np.where(doubt > WORTH_A_LOOK, posterior[:, 1:].argmax(1) + 1, by_features.argmax(1))
    doubt = np.where(counted, doubt, doubt * WORTH_A_LOOK)
    return Doubts(doubt, found.classes[np.arange(len(rows)), best], judged)


def _votes(
    found: Candidates, labels: np.ndarray, distances: np.ndarray, may_vote: np.ndarray
) -> np.ndarray:
    """Each candidate's share of the neighbours, of which the nearer count more.  (N, K)"""
    beyond = distances - distances[:, :1]
    weights = np.exp(-FADING * beyond / (beyond[:, -1:] + 1e-30)) * may_vote
    weights /= weights.sum(axis=1, keepdims=True) + 1e-30
    shares = [np.einsum("ij,ij->i", weights, labels == c[:, None]) for c in found.classes.T]
    return np.column_stack(shares)


def _fitted(
    evidence: np.ndarray, classes: np.ndarray, counted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The candidates' probabilities (N, K) before the given label is heeded, and after.

    `evidence` is (2, N, K). Only the `counted` rows decide the parameters.
    """
    noise, blend = _Noise(classes, counted), np.array([1.0, 0.0])
    chances = noise.chances(FIRST_RATE)
    for _ in range(STEPS):
        prior = softmax(np.tensordot(blend, evidence, 1))
        posterior = prior * chances
        posterior /= posterior.sum(axis=1, keepdims=True)
        chances = noise.refitted(posterior)
        # One Newton step on the expected log likelihood.
        weighted = evidence * (prior * counted[:, None])
        means, flat = weighted.sum(axis=2), evidence.reshape(2, -1)
        gradient = flat @ (posterior * counted[:, None]).ravel() - means.sum(axis=1)
        gradient -= PRECISION * (blend - USUAL_BLEND)
        hessian = weighted.reshape(2, -1) @ flat.T - means @ means.T + PRECISION * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        blend = np.maximum(blend + step / max(4 * np.abs(step).max(), 1), LEAST_BLEND)
    return prior, posterior


class _Noise:
    """T[k, j], for only those pairs of a candidate k and a given label j that occur."""

    def __init__(self, classes: np.ndarray, counted: np.ndarray) -> None:
        self.counted, self.count = counted[:, None], int(classes.max()) + 1
        pairs, pair_of = np.unique(classes * self.count + classes[:, :1], return_inverse=True)
        self.pair_of = pair_of.reshape(classes.shape)
        self.true, given = np.divmod(pairs, self.count)
        self.wrong = self.true != given
        rows = np.bincount(classes[:, 0], minlength=self.count)
        self.even = self.wrong * rows[given] / (len(classes) - rows[self.true])

    def chances(self, rate: float, extra: np.ndarray | float = 0) -> np.ndarray:
        """Of each row's given label, if each of its candidates were true.  (N, K)"""
        mistaken = rate * self.even + extra
        per_class = rate + np.bincount(self.true, mistaken - rate * self.even)
        right = 1 - np.minimum(per_class, MOST_RATE)[self.true]
        return np.where(self.wrong, mistaken, right)[self.pair_of]

    def refitted(self, posterior: np.ndarray) -> np.ndarray:
        seen = np.bincount(self.pair_of.ravel(), (posterior * self.counted).ravel())
        size = np.bincount(self.true, seen)[self.true] + 1  # of each pair's true class
        usual = self.wrong
        for _ in range(3):  # the rate of the usual pairs decides which are unusual, and in turn
            room = seen.sum() - np.sum((size * self.even)[~usual])
            rate = float(np.clip(seen[usual].sum() / max(room, 1), LEAST_RATE, MOST_RATE))
            expected = rate * self.even * size
            usual = self.wrong & (seen < expected + CLEARLY * np.sqrt(expected + 0.25))
        return self.chances(rate, np.where(self.wrong & ~usual, (seen - expected) / size, 0))
