"""Losses, each returned with its gradient.

Scores are (N, C) for N rows and C classes, or (M, N, C) for a stack of M models, which gets one
loss for each model. `y` holds N class indices.
"""

from collections.abc import Callable

import numpy as np

from shoal.compute.arrays import Array, namespace, on_host
from shoal.compute.divide import THREAD_VALUES, divide


def one_hot(y: Array, scores: Array) -> Array:
    """1 at each row's class and 0 elsewhere, stored like `scores`.  (N,) -> (N, C)"""
    xp = namespace(scores)
    classes = xp.arange(scores.shape[-1], device=scores.device)
    return xp.astype(classes[:, None] == y, scores.dtype).mT


def softmax(scores: Array) -> Array:
    """p = e^s / Σ e^s."""
    return _softmax(scores)[0]


def _softmax(scores: Array) -> tuple[Array, Array]:
    """p, and log Σ e^s. The largest score is subtracted first, so e^s cannot overflow."""
    xp = namespace(scores)
    largest = xp.max(scores, axis=-1, keepdims=True)
    p = xp.exp(scores - largest)
    total = xp.sum(p, axis=-1, keepdims=True)
    p /= total
    return p, (largest + xp.log(total))[..., 0]


def softmax_loss(scores: Array, y: Array, smoothing: Array = None) -> tuple[Array, Array]:
    """loss = mean of log Σ e^s − Σ target · s;  dscores = (p − target) / N.

    The target is one-hot, or else `y` itself if that is (N, C). A share `smoothing` of it is
    spread over all classes.
    """
    losses, dscores = softmax_loss_of_rows(scores, y, smoothing)
    dscores /= len(y)
    return namespace(scores).sum(losses, axis=-1) / len(y), dscores


def softmax_loss_of_rows(scores: Array, y: Array, smoothing: Array = None) -> tuple[Array, Array]:
    """The same before the mean: each row's loss, and p − target.  (N, C) -> (N,), (N, C)"""
    xp, n = namespace(scores), len(y)
    p, log_total = _softmax(scores)
    if y.ndim == 1 and smoothing is None:  # a one-hot target only picks out s[y]
        rows = xp.arange(n, device=scores.device)
        wanted = scores[..., rows, y]
        p[..., rows, y] -= 1
    else:
        target = one_hot(y, scores) if y.ndim == 1 else y
        if smoothing is not None:
            target = target * (1 - smoothing) + smoothing / scores.shape[-1]
        wanted = xp.sum(scores * target, axis=-1)
        p -= target
    return log_total - wanted, p


def svm_loss(scores: Array, y: Array) -> tuple[Array, Array]:
    """loss = mean of Σ max(0, s[j] − s[y] + 1) over the wrong classes j.

    Each violated margin adds 1 / N to the gradient of s[j] and takes 1 / N from that of s[y].
    """
    xp, n = namespace(scores), len(y)
    target = one_hot(y, scores)
    correct = xp.sum(scores * target, axis=-1, keepdims=True)
    margins = (scores - correct + 1).clip(min=0) * (1 - target)
    violated = xp.astype(margins > 0, scores.dtype)
    dscores = violated - target * xp.sum(violated, axis=-1, keepdims=True)
    return xp.sum(margins, axis=(-2, -1)) / n, dscores / n


def rounded_svm_loss(scores: Array, y: Array, width: float) -> tuple[Array, Array]:
    """Each row's SVM loss, with the hinge's corner rounded off by a parabola that is `width` wide.

    With m = s[j] − s[y] + 1 + width / 2, the slope is m / width, kept between 0 and 1, and the loss
    is slope · (m − slope · width / 2). Nothing is divided by N.  (N, C) -> (N,), (N, C)
    """
    xp, rows = namespace(scores), namespace(scores).arange(len(y), device=scores.device)
    margins = scores - (scores[rows, y] - 1 - width / 2)[:, None]
    margins[rows, y] = 0
    slopes = (margins / width).clip(min=0, max=1)
    losses = xp.sum(slopes * (margins - width / 2 * slopes), axis=-1)
    slopes[rows, y] = -xp.sum(slopes, axis=-1)
    return losses, slopes


def l2_penalty(w: Array, reg: float) -> tuple[Array, Array]:
    """loss = ½ reg ‖w‖²;  dw = reg w.  (M, ...) -> (M,), (M, ...)"""
    return 0.5 * reg * namespace(w).sum(w * w, axis=tuple(range(1, w.ndim))), reg * w


def loss_on_threads(
    loss_of: Callable[[Array, Array], tuple[Array, Array]], scores: Array, y: Array
) -> tuple[Array, Array]:
    """loss_of(scores, y), with many rows divided among threads. It may overwrite `scores`."""
    if not on_host(scores) or scores.size < THREAD_VALUES:
        return loss_of(scores, y)

    def share_of_loss(rows: slice) -> Array:
        loss, dscores = loss_of(scores[..., rows, :], y[rows])
        share = len(y[rows]) / len(y)
        np.multiply(dscores, share, out=scores[..., rows, :])
        return loss * share

    return sum(divide(share_of_loss, len(y), 2 * scores.size // THREAD_VALUES)), scores


LOSSES = {"softmax": softmax_loss, "svm": svm_loss}
