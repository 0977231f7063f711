"""The one number that makes a softmax's probabilities as sure as it is right (Guo et al., 2017)."""

import numpy as np

from shoal.nn.losses import softmax

LOWEST, HIGHEST = 0.02, 50.0


def fit_temperature(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> float:
    """The T at which softmax(scores / T) has the least log loss on held-out rows.

    Were all n rows right, that would be 0. So, after Platt, a share 1 / (n + 2) of each row's
    target is spread over the other classes: n rows cannot vouch for more.
    """
    known = labels >= 0
    scores, labels = scores[known].astype(np.float64), labels[known]
    weights = None if weights is None else weights[known]
    (n, classes), own = scores.shape, scores[np.arange(len(labels)), labels]
    if not n or classes < 2:
        return 1.0
    others = (scores.sum(axis=1) - own) / (classes - 1)
    wanted = own + (others - own) / (n + 2)
    low, high = LOWEST, HIGHEST
    for _ in range(14):  # the loss's slope is the expected score less the wanted one
        middle = (low * high) ** 0.5
        expected = np.einsum("ij,ij->i", softmax(scores / middle), scores)
        too_sure = np.average(expected - wanted, weights=weights) > 0
        low, high = (middle, high) if too_sure else (low, middle)
    return float((low * high) ** 0.5)
