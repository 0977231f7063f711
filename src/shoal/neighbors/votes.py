"""From neighbours to each class's share of the vote."""

from typing import NamedTuple

import numpy as np

METRICS = ("l2", "l1", "cosine")
WEIGHTS = ("uniform", "distance", "exp")


class Neighbors(NamedTuple):
    """Each query's k nearest rows, nearest first.  (Q, k), (Q, k)"""

    distances: np.ndarray
    indices: np.ndarray


def renumbered(labels: np.ndarray) -> np.ndarray:
    """Each query's labels as 0, 1, ... in their own order, so that a vote needs k columns, not C.

    [[70, 5, 70, 9]] -> [[2, 0, 2, 1]]
    """
    order = np.argsort(labels, axis=1)
    in_order = np.take_along_axis(labels, order, axis=1)
    ranks = np.cumsum(np.diff(in_order, axis=1, prepend=in_order[:, :1]) > 0, axis=1)
    numbers = np.empty_like(ranks)
    np.put_along_axis(numbers, order, ranks, axis=1)
    return numbers


def vote(
    distances: np.ndarray,
    labels: np.ndarray,
    n_classes: int,
    weights: str,
    temperature: float,
    counts: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Shares of the vote, from neighbours sorted nearest first.  (Q, k), (Q, k) -> (Q, C)

    "distance" weighs by 1 / distance, and lets exact matches decide alone. "exp" weighs by
    exp(similarity / temperature), where the similarity is the cosine or else minus the distance.
    Each neighbour `counts` so many times; where none counts at all, all count alike.
    """
    nearest = distances[:, :1]  # weights are relative to its own, so none overflows
    if weights == "distance":
        weight = np.divide(nearest, distances, out=np.ones_like(distances), where=distances > 0)
    elif weights == "exp":
        weight = np.exp((nearest - distances) / temperature)
    else:
        weight = np.ones_like(distances)
    counted = weight * counts
    weight = np.where(counted.any(axis=1, keepdims=True), counted, weight)
    cells = labels + n_classes * np.arange(len(labels))[:, None]
    totals = np.bincount(cells.ravel(), weight.ravel(), minlength=len(labels) * n_classes)
    return totals.reshape(-1, n_classes) / weight.sum(axis=1, keepdims=True)
