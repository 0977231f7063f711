"""A stack of fully-connected networks of one shape. With no hidden layer they are linear."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from string import digits
from typing import Any

import numpy as np

from shoal.nn.backend import Array, beside, by_rows, generator, window
from shoal.nn.layers import (
    ACTIVATIONS,
    affine_backward,
    affine_forward,
    batchnorm_backward,
    batchnorm_forward,
    dropout_backward,
    dropout_forward,
)
from shoal.nn.losses import l2_penalty, softmax_loss, svm_loss

NORM_UPDATE = 0.1  # the share of a batch in the running mean and variance
WINDOWS, STRIDE = 65_521, 40_499  # a prime, and about 0.618 of it: starts spread out evenly

Params = dict[str, Array]


def initial_params(
    sizes: Sequence[int], weight_scales: Sequence[float | None], seed: int, dtype: Any = np.float32
) -> Params:
    """Weights "W1" (M, D, H), ... and zero biases "b1" (M, H), ... for one model per scale.

    Every model scales the same normal draws, so its start does not depend on its neighbours. The
    scale None means 1 / √D in hidden layers, which keeps activations of one size, and a tenth of
    that in the last, so that training starts from nearly equal scores.
    """
    params = {}
    for layer, (inputs, outputs) in enumerate(pairwise(sizes), 1):
        automatic = inputs**-0.5 * (0.1 if layer == len(sizes) - 1 else 1)
        scales = np.array([automatic if s is None else s for s in weight_scales], dtype)
        draws = generator(seed, "weights", layer).standard_normal((outputs, inputs), np.float32)
        params[f"W{layer}"] = (scales[:, None, None] * draws).mT  # stored as `product` wants it
        params[f"b{layer}"] = np.zeros((len(scales), outputs), dtype)
    return params


def initial_norms(hidden: Sequence[int], models: int, dtype: Any = np.float32) -> Params:
    """For batch norm: "gamma1" and "beta1", and the running "mean1" and "var1", all (M, H)."""
    return {
        f"{kind}{layer}": np.full((models, width), value, dtype)
        for layer, width in enumerate(hidden, 1)
        for kind, value in (("gamma", 1), ("beta", 0), ("mean", 0), ("var", 1))
    }


@dataclass(frozen=True)
class Network:
    """(affine, [batch norm,] activation, dropout) for each hidden layer; affine; the loss.

    A layer has batch norm if `params` has its "gamma".
    """

    params: Params
    activation: str = "relu"
    objective: str = "softmax"
    dropout: Array = None  # the share that each model drops, (M, 1, 1)
    smoothing: Array = None  # each model's label smoothing, (M, 1, 1)
    seed: int = 0
    penalized: tuple[str, ...] = ("W",)
    _pools: dict[tuple[int, int], Array] = field(default_factory=dict, init=False)

    @cached_property
    def weights(self) -> list[str]:
        """The names of the parameters that are regularised."""
        return [name for name in self.params if name.rstrip(digits) in self.penalized]

    def scores(self, x: Array) -> Array:
        """Class scores, with nothing dropped.  (N, D) -> (M, N, C)"""
        return self._forward(x, step=None)[0]

    def loss(self, x: Array, y: Array, step: Array = 0, reg: float = 0) -> tuple[Array, Params]:
        """Each model's loss (M,) and the gradient of every parameter that is trained.

        `step` chooses the dropout masks. The Solver leaves `reg` at 0, and folds the penalty into
        its update.
        """
        scores, caches = self._forward(x, step)
        softmax = partial(softmax_loss, smoothing=self.smoothing)
        loss, dscores = by_rows(softmax if self.objective == "softmax" else svm_loss, scores, y)
        grads = self._backward(dscores, caches)
        for name in self.weights if reg else ():
            penalty, dw = l2_penalty(self.params[name], reg)
            loss, grads[name] = loss + penalty, grads[name] + dw
        return loss, grads

    def _forward(self, x: Array, step: Array | None) -> tuple[Array, list[dict[str, Any]]]:
        p, (activate, _) = self.params, ACTIVATIONS[self.activation]
        caches: list[dict[str, Any]] = [{} for name in p if name.startswith("W")]
        for i, cache in enumerate(caches, 1):
            x, cache["affine"] = affine_forward(x, p[f"W{i}"], p[f"b{i}"])
            if i == len(caches):
                break
            if f"gamma{i}" in p:
                x, cache["norm"] = self._normalise(x, i, training=step is not None)
            x, cache["activation"] = activate(x)
            if step is not None and self.dropout is not None:
                x, cache["mask"] = dropout_forward(x, self.dropout, self._noise(x, i, step))
        return x, caches

    def _noise(self, x: Array, i: int, step: Array) -> Array:
        """Each step takes another window of one pool of noise, so a GPU needs no new numbers."""
        rows, units = x.shape[-2:]
        if (key := (i, rows)) not in self._pools:
            draws = generator(self.seed, "dropout", i).random(rows * units + WINDOWS, np.float32)
            self._pools[key] = beside(draws, x)
        start = step * STRIDE % WINDOWS
        return window(self._pools[key], start, rows * units).reshape(units, rows).mT

    def _normalise(self, x: Array, i: int, training: bool) -> tuple[Array, Any]:
        gamma, beta, mean, var = (self.params[f"{k}{i}"] for k in ("gamma", "beta", "mean", "var"))
        out, cache = batchnorm_forward(x, gamma, beta, None if training else (mean, var))
        if training:
            mean += NORM_UPDATE * (cache[-2] - mean)
            var += NORM_UPDATE * (cache[-1] - var)
        return out, cache

    def _backward(self, dout: Array, caches: list[dict[str, Any]]) -> Params:
        _, deactivate = ACTIVATIONS[self.activation]
        grads = {}
        for i, cache in reversed(list(enumerate(caches, 1))):
            if "mask" in cache:
                dout = dropout_backward(dout, cache["mask"])
            if "activation" in cache:
                dout = deactivate(dout, cache["activation"])
            if "norm" in cache:
                dout, grads[f"gamma{i}"], grads[f"beta{i}"] = batchnorm_backward(
                    dout, cache["norm"]
                )
            dout, grads[f"W{i}"], grads[f"b{i}"] = affine_backward(dout, cache["affine"], i > 1)
        return grads
