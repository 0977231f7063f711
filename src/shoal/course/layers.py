"""The layers and losses whose arguments differ between the course and `shoal.nn`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_choice
from shoal.course.arrays import as_floats, as_labels, as_matrix
from shoal.nn import layers, losses

Gradients = tuple[np.ndarray, np.ndarray, np.ndarray]


def affine_forward(x: np.ndarray, w: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, Any]:
    """out = x w + b, with x flattened.  (N, d1, ..., dk), (D, H), (H,) -> (N, H)"""
    return layers.affine_forward(as_matrix(x), w, b)[0], (x, w, b)


def affine_backward(dout: np.ndarray, cache: Any) -> Gradients:
    """dx, in the shape of x; dw; db."""
    x, w, _ = cache
    dx, dw, db = layers.affine_backward(dout, (as_matrix(x), w))
    return dx.reshape(x.shape), dw, db


def affine_relu_forward(x: np.ndarray, w: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, Any]:
    """out = max(x w + b, 0), with x flattened."""
    out, cache = layers.affine_relu_forward(as_matrix(x), w, b)
    return out, (x.shape, cache)


def affine_relu_backward(dout: np.ndarray, cache: Any) -> Gradients:
    """dx, in the shape of x; dw; db."""
    shape, inner = cache
    dx, dw, db = layers.affine_relu_backward(dout, inner)
    return dx.reshape(shape), dw, db


def dropout_forward(x: np.ndarray, dropout_param: Mapping[str, Any]) -> tuple[np.ndarray, Any]:
    """Inverted dropout. `dropout_param` has "p", the share kept; "mode"; and perhaps a "seed"."""
    check_choice("mode", dropout_param["mode"], ("train", "test"))
    dropped = share_dropped("p", dropout_param["p"])
    if dropout_param["mode"] == "test":
        return x, (dropout_param, None)
    seed = dropout_param.get("seed")
    noise = (np.random if seed is None else np.random.RandomState(seed)).random_sample(x.shape)
    out, mask = layers.dropout_forward(as_floats(x), dropped, 1 - noise)
    return out, (dropout_param, mask)


def dropout_backward(dout: np.ndarray, cache: Any) -> np.ndarray:
    _, mask = cache
    return dout if mask is None else layers.dropout_backward(dout, mask)


def share_dropped(name: str, kept: float) -> float:
    if not 0 < kept <= 1:
        raise ValueError(f"{name}={kept} is the share of units kept; use above 0, up to 1")
    return 1 - kept


def softmax_loss(x: ArrayLike, y: ArrayLike) -> tuple[float, np.ndarray]:
    """The mean cross-entropy of scores (N, C), and its gradient."""
    x = as_floats(x)
    return losses.softmax_loss(x, as_labels(y, *x.shape))


def svm_loss(x: ArrayLike, y: ArrayLike) -> tuple[float, np.ndarray]:
    """The mean multiclass hinge loss of scores (N, C), and its gradient."""
    x = as_floats(x)
    return losses.svm_loss(x, as_labels(y, *x.shape))
