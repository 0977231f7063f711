"""A fully-connected network: a list of layers, and a loss. With no hidden layer it is linear.

Every parameter has a leading axis of M models of one shape, which train side by side as a stack.
One model is a stack of one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

from shoal.compute.arrays import Array, to_device_of, window
from shoal.compute.randomness import generator
from shoal.nn import layers
from shoal.nn.losses import l2_penalty, loss_on_threads, softmax_loss, svm_loss

NORM_UPDATE = 0.1  # the share of a batch in the running mean and variance
NOISE_STARTS, NOISE_STRIDE = 65_521, 40_499  # a prime, and 0.618 of it, spread the starts evenly

Params = dict[str, Array]


class Network:
    """(affine, [normalisation,] activation, [dropout]) for each hidden layer; affine; the loss.

    `params` has "W1" (M, D, H), "b1" (M, H) and so on. "gamma1" and "beta1" add a normalisation:
    batch norm if its running "mean1" and "var1" are there too, and otherwise layer norm.
    `dropout` and `smoothing` hold each model's share, (M, 1, 1).
    """

    def __init__(
        self,
        params: Params,
        activation: str = "relu",
        objective: str = "softmax",
        dropout: Array = None,
        smoothing: Array = None,
        seed: int = 0,
        penalize_bias: bool = False,
    ) -> None:
        self.params = params
        depth = sum(name.startswith("W") for name in params)
        self.layers: list[Layer] = []
        for i in range(1, depth):
            self.layers.append(Affine(f"W{i}", f"b{i}", first=i == 1))
            if f"mean{i}" in params:
                self.layers.append(BatchNorm(f"gamma{i}", f"beta{i}", f"mean{i}", f"var{i}"))
            elif f"gamma{i}" in params:
                self.layers.append(LayerNorm(f"gamma{i}", f"beta{i}"))
            self.layers.append(Activation(*layers.ACTIVATIONS[activation]))
            if dropout is not None:
                self.layers.append(Dropout(dropout, seed, i))
        self.layers.append(Affine(f"W{depth}", f"b{depth}", first=depth == 1))

        self.penalized = [f"W{i}" for i in range(1, depth + 1)]
        if penalize_bias:
            self.penalized += [f"b{i}" for i in range(1, depth + 1)]
        smoothed_softmax = partial(softmax_loss, smoothing=smoothing)
        self.data_loss = smoothed_softmax if objective == "softmax" else svm_loss

    def scores(self, x: Array) -> Array:
        """Class scores at test time.  (N, D) -> (M, N, C)"""
        for layer in self.layers:
            x, _ = layer.forward(x, self.params, step=None)
        return x

    def loss(self, x: Array, y: Array, step: Array = 0, reg: float = 0) -> tuple[Array, Params]:
        """Each model's loss (M,) and the gradient of every parameter that is trained.

        `step` chooses the dropout masks. The Solver leaves `reg` at 0, and folds the penalty into
        its update.
        """
        caches = []
        for layer in self.layers:
            x, cache = layer.forward(x, self.params, step)
            caches.append(cache)

        loss, dout = loss_on_threads(self.data_loss, x, y)

        grads: Params = {}
        for layer in reversed(self.layers):
            dout = layer.backward(dout, caches.pop(), grads)

        if reg:
            for name in self.penalized:
                penalty, dpenalty = l2_penalty(self.params[name], reg)
                loss = loss + penalty
                grads[name] = grads[name] + dpenalty
        return loss, grads


class Layer(Protocol):
    """Joins a pair of functions from `layers.py` to the parameters that they use."""

    def forward(self, x: Array, params: Params, step: Array | None) -> tuple[Array, Any]:
        """The output and a cache. `step` counts the training steps, and is None at test time."""

    def backward(self, dout: Array, cache: Any, grads: Params) -> Array:
        """Put the gradients of this layer's parameters into `grads`, and return dx."""


@dataclass(frozen=True)
class Affine:
    w: str
    b: str
    first: bool  # nothing uses the gradient of the data

    def forward(self, x: Array, params: Params, step: Array | None) -> tuple[Array, Any]:
        return layers.affine_forward(x, params[self.w], params[self.b])

    def backward(self, dout: Array, cache: Any, grads: Params) -> Array:
        dx, grads[self.w], grads[self.b] = layers.affine_backward(dout, cache, not self.first)
        return dx


@dataclass(frozen=True)
class BatchNorm:
    """Training keeps a running mean and variance of the batches, for use at test time."""

    gamma: str
    beta: str
    mean: str
    var: str

    def forward(self, x: Array, params: Params, step: Array | None) -> tuple[Array, Any]:
        gamma, beta = params[self.gamma], params[self.beta]
        running_mean, running_var = params[self.mean], params[self.var]
        if step is None:
            return layers.batchnorm_forward(x, gamma, beta, (running_mean, running_var))
        out, cache = layers.batchnorm_forward(x, gamma, beta)
        *_, batch_mean, batch_var = cache
        running_mean += NORM_UPDATE * (batch_mean - running_mean)
        running_var += NORM_UPDATE * (batch_var - running_var)
        return out, cache

    def backward(self, dout: Array, cache: Any, grads: Params) -> Array:
        dx, grads[self.gamma], grads[self.beta] = layers.batchnorm_backward(dout, cache)
        return dx


@dataclass(frozen=True)
class LayerNorm:
    gamma: str
    beta: str

    def forward(self, x: Array, params: Params, step: Array | None) -> tuple[Array, Any]:
        return layers.layernorm_forward(x, params[self.gamma], params[self.beta])

    def backward(self, dout: Array, cache: Any, grads: Params) -> Array:
        dx, grads[self.gamma], grads[self.beta] = layers.layernorm_backward(dout, cache)
        return dx


@dataclass(frozen=True)
class Activation:
    function: Any
    derivative: Any

    def forward(self, x: Array, params: Params, step: Array | None) -> tuple[Array, Any]:
        return self.function(x)

    def backward(self, dout: Array, cache: Any, grads: Params) -> Array:
        return self.derivative(dout, cache)


@dataclass(frozen=True)
class Dropout:
    """Each step reads its noise from another place in one long list, so a GPU draws none."""

    share: Array
    seed: int
    number: int  # of the layer
    noise: dict[int, Array] = field(default_factory=dict)  # for each size of batch

    def forward(self, x: Array, params: Params, step: Array | None) -> tuple[Array, Any]:
        if step is None:
            return x, None
        rows, units = x.shape[-2:]
        if rows not in self.noise:
            rng = generator(self.seed, "dropout", self.number)
            self.noise[rows] = to_device_of(x, rng.random(rows * units + NOISE_STARTS, np.float32))
        noise = window(self.noise[rows], step * NOISE_STRIDE % NOISE_STARTS, rows * units)
        return layers.dropout_forward(x, self.share, noise.reshape(units, rows).mT)

    def backward(self, dout: Array, cache: Any, grads: Params) -> Array:
        return layers.dropout_backward(dout, cache)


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
    params = {}
    for layer, width in enumerate(hidden, 1):
        params[f"gamma{layer}"] = np.ones((models, width), dtype)
        params[f"beta{layer}"] = np.zeros((models, width), dtype)
        params[f"mean{layer}"] = np.zeros((models, width), dtype)
        params[f"var{layer}"] = np.ones((models, width), dtype)
    return params
