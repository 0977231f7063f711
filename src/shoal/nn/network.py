"""A stack of fully-connected networks of one shape. With no hidden layer they are linear."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from shoal.nn.backend import Array, generator, like
from shoal.nn.layers import (
    ACTIVATIONS,
    affine_backward,
    affine_forward,
    dropout_backward,
    dropout_forward,
)
from shoal.nn.losses import LOSSES, l2_penalty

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


@dataclass(frozen=True)
class Network:
    """(affine, activation, dropout) for each hidden layer, then affine, then the loss."""

    params: Params
    activation: str = "relu"
    objective: str = "softmax"
    dropout: Sequence[float] = ()  # the share that each model drops
    seed: int = 0

    @property
    def weights(self) -> list[str]:
        """The names of the weight matrices: the parameters that are regularised."""
        return [name for name in self.params if name.startswith("W")]

    def scores(self, x: Array) -> Array:
        """Class scores, with nothing dropped.  (N, D) -> (M, N, C)"""
        return self._forward(x, step=None)[0]

    def loss(self, x: Array, y: Array, step: int = 0, reg: float = 0) -> tuple[Array, Params]:
        """Each model's loss (M,) and the gradient of every parameter.

        `step` chooses the dropout masks. The Solver leaves `reg` at 0, and folds the penalty into
        its update.
        """
        scores, caches = self._forward(x, step)
        loss, dscores = LOSSES[self.objective](scores, y)
        grads = self._backward(dscores, caches)
        for name in self.weights if reg else ():
            penalty, dw = l2_penalty(self.params[name], reg)
            loss, grads[name] = loss + penalty, grads[name] + dw
        return loss, grads

    def _forward(self, x: Array, step: int | None) -> tuple[Array, list[dict[str, Any]]]:
        depth, (activate, _) = len(self.weights), ACTIVATIONS[self.activation]
        rng = (
            generator(self.seed, "dropout", step)
            if step is not None and any(self.dropout)
            else None
        )
        caches: list[dict[str, Any]] = [{} for _ in range(depth)]
        for i, cache in enumerate(caches, 1):
            x, cache["affine"] = affine_forward(x, self.params[f"W{i}"], self.params[f"b{i}"])
            if i == depth:
                break
            x, cache["activation"] = activate(x)
            if rng:
                noise = like(rng.random(x.mT.shape[-2:], np.float32), x).mT
                x, cache["mask"] = dropout_forward(x, like(self.dropout, x)[:, None, None], noise)
        return x, caches

    def _backward(self, dout: Array, caches: list[dict[str, Any]]) -> Params:
        _, deactivate = ACTIVATIONS[self.activation]
        grads = {}
        for i, cache in reversed(list(enumerate(caches, 1))):
            if "mask" in cache:
                dout = dropout_backward(dout, cache["mask"])
            if "activation" in cache:
                dout = deactivate(dout, cache["activation"])
            dout, grads[f"W{i}"], grads[f"b{i}"] = affine_backward(dout, cache["affine"], i > 1)
        return grads
