"""Losses written out a step at a time: for reading, and as oracles for the fast versions."""

from collections.abc import Mapping

import numpy as np


def softmax_loss_naive(
    W: np.ndarray, X: np.ndarray, y: np.ndarray, reg: float
) -> tuple[float, np.ndarray]:
    """loss = mean of −log p[y] + reg ‖W‖².  (D, C), (N, D), (N,) -> loss, dW (D, C)"""
    loss, dW = 0.0, np.zeros(W.shape)
    for i in range(len(X)):
        scores = X[i] @ W
        scores = scores - scores.max()  # changes no probability, and keeps e^s from overflowing
        total = np.exp(scores).sum()
        loss += np.log(total) - scores[y[i]]
        for j in range(W.shape[1]):
            p = np.exp(scores[j]) / total
            dW[:, j] += (p - (j == y[i])) * X[i]
    return loss / len(X) + reg * np.sum(W * W), dW / len(X) + 2 * reg * W


def svm_loss_naive(
    W: np.ndarray, X: np.ndarray, y: np.ndarray, reg: float
) -> tuple[float, np.ndarray]:
    """loss = mean of Σ max(0, s[j] − s[y] + 1) over wrong classes j, + reg ‖W‖²."""
    loss, dW = 0.0, np.zeros(W.shape)
    for i in range(len(X)):
        scores = X[i] @ W
        for j in range(W.shape[1]):
            margin = scores[j] - scores[y[i]] + 1
            if j != y[i] and margin > 0:
                loss += margin
                dW[:, j] += X[i]  # raising the wrong score raises the loss,
                dW[:, y[i]] -= X[i]  # and raising the right one lowers it
    return loss / len(X) + reg * np.sum(W * W), dW / len(X) + 2 * reg * W


def two_layer_loss_stepwise(
    params: Mapping[str, np.ndarray],
    X: np.ndarray,
    y: np.ndarray,
    reg: float = 0.0,
    penalize_bias: bool = False,
) -> tuple[float, dict[str, np.ndarray]]:
    """`TwoLayerNet.loss`, with each node of the graph differentiated on its own."""
    W1, b1, W2, b2 = (params[name] for name in ("W1", "b1", "W2", "b2"))
    X, N = X.reshape(len(X), -1), len(X)
    bias_reg = reg if penalize_bias else 0.0

    a = X @ W1 + b1  # (N, H)
    h = np.maximum(a, 0)  # (N, H)
    s = h @ W2 + b2  # (N, C)
    e = np.exp(s - s.max(axis=1, keepdims=True))  # the shift cancels in p, so it has no gradient
    total = e.sum(axis=1, keepdims=True)  # (N, 1)
    p = e / total  # (N, C)
    right = p[np.arange(N), y]  # (N,)
    log = np.log(right)  # (N,)
    loss = -log.mean() + 0.5 * reg * (np.sum(W1 * W1) + np.sum(W2 * W2))
    loss += 0.5 * bias_reg * (np.sum(b1 * b1) + np.sum(b2 * b2))

    dlog = np.full(N, -1 / N)  # the mean is over rows: the number of classes does not enter
    dright = dlog / right
    dp = np.zeros_like(p)
    dp[np.arange(N), y] = dright
    dtotal = np.sum(dp * -e / total**2, axis=1, keepdims=True)
    de = dp / total + dtotal  # e feeds both the quotient and the sum
    ds = de * e
    dh = ds @ W2.T
    da = dh * (a > 0)
    return loss, {
        "W1": X.T @ da + reg * W1,
        "b1": da.sum(axis=0) + bias_reg * b1,  # broadcast over rows, so summed over them
        "W2": h.T @ ds + reg * W2,
        "b2": ds.sum(axis=0) + bias_reg * b2,
    }
