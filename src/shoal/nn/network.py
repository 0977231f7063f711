"""A network: a list of layers, and a loss. With no hidden layer it is linear.

Every parameter has a leading axis of M models of one shape, which train side by side as a stack.
One model is a stack of one.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from shoal.compute.arrays import Array, namespace, on_host
from shoal.compute.blocks import blocks
from shoal.compute.divide import divide
from shoal.compute.randomness import generator
from shoal.nn.cells import Sharing, regions
from shoal.nn.layers import ACTIVATIONS
from shoal.nn.losses import l2_penalty, loss_on_threads, softmax_loss, svm_loss
from shoal.nn.network_layers import (
    Activation,
    Affine,
    BatchNorm,
    ClassScores,
    Dropout,
    Layer,
    LayerNorm,
    Params,
    RegionMean,
    SharedAffine,
)

PIECE_ROWS = 64  # that go through shared layers together, so that their cells stay in the cache


class Network:
    """(affine, [normalisation,] activation, [dropout]) for each hidden layer; affine; the loss.

    `params` has "W1" (M, D, H), "b1" (M, H) and so on. "gamma1" and "beta1" add a normalisation:
    batch norm if its running "mean1" and "var1" are there too, and otherwise layer norm.
    `dropout` and `smoothing` hold each model's share, (M, 1, 1). With `sharing`, the first hidden
    layers are shared across cells, and a mean over regions follows them.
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
        sharing: Sharing | None = None,
    ) -> None:
        self.params, self.sharing = params, sharing
        shared = len(sharing.windows) if sharing else 0
        depth = sum(name.startswith("W") for name in params)
        self.layers: list[Layer] = []
        for i in range(1, depth):
            if sharing and i <= shared:
                grid, size = sharing.grids[i - 1], sharing.windows[i - 1]
                self.layers.append(SharedAffine(f"W{i}", f"b{i}", i == 1, grid, size))
            else:
                self.layers.append(Affine(f"W{i}", f"b{i}", first=i == 1))
            if f"mean{i}" in params:
                self.layers.append(BatchNorm(f"gamma{i}", f"beta{i}", f"mean{i}", f"var{i}"))
            elif f"gamma{i}" in params:
                self.layers.append(LayerNorm(f"gamma{i}", f"beta{i}"))
            self.layers.append(Activation(*ACTIVATIONS[activation]))
            if dropout is not None:
                self.layers.append(Dropout(dropout, seed, i))
            if sharing and i == shared:
                self.layers.append(RegionMean(sharing.grids[i]))
        self.layers.append(ClassScores(f"W{depth}", f"b{depth}", first=depth == 1))

        self.running = [name for name in params if name.startswith(("mean", "var"))]
        self.penalized = [f"W{i}" for i in range(1, depth + 1)]
        if penalize_bias:
            self.penalized += [f"b{i}" for i in range(1, depth + 1)]
        smoothed_softmax = partial(softmax_loss, smoothing=smoothing)
        self.data_loss = smoothed_softmax if objective == "softmax" else svm_loss

    def scores(self, x: Array) -> Array:
        """Class scores at test time.  (N, D) -> (M, N, C)"""
        if self.sharing and len(x) > PIECE_ROWS:
            pieces = [self.scores(x[rows]) for rows in blocks(len(x), PIECE_ROWS)]
            return namespace(x).concat(pieces, axis=-2)
        for layer in self.layers:
            x, _ = layer.forward(x, self.params, step=None)
        return x

    def loss(self, x: Array, y: Array, step: Array = 0, reg: float = 0) -> tuple[Array, Params]:
        """Each model's loss (M,) and the gradient of every parameter that is trained.

        `step` chooses the dropout masks. The Solver leaves `reg` at 0, and folds the penalty into
        its update.
        """
        if self.sharing:
            loss, grads = self._loss_in_pieces(x, y, step)
        else:
            loss, grads = self._forward_and_backward(x, y, self.params, step)
        if reg:
            for name in self.penalized:
                penalty, dpenalty = l2_penalty(self.params[name], reg)
                loss = loss + penalty
                grads[name] = grads[name] + dpenalty
        return loss, grads

    def _forward_and_backward(
        self, x: Array, y: Array, params: Params, step: Array, share: float = 1
    ) -> tuple[Array, Params]:
        """For rows that are a `share` of their batch."""
        caches = []
        for layer in self.layers:
            x, cache = layer.forward(x, params, step)
            caches.append(cache)

        loss, dout = loss_on_threads(self.data_loss, x, y)
        if share != 1:
            loss, dout = share * loss, share * dout

        grads: Params = {}
        for layer in reversed(self.layers):
            dout = layer.backward(dout, caches.pop(), grads)
        return loss, grads

    def _loss_in_pieces(self, x: Array, y: Array, step: Array) -> tuple[Array, Params]:
        """Threads share out the batch's pieces. Batch norm sees one piece at a time."""
        pieces = blocks(len(y), PIECE_ROWS)

        def of_piece(number: int) -> tuple[Array, Params]:
            """Its share of the loss, of the gradients, and of the new running moments."""
            rows, own_step = pieces[number], step * len(pieces) + number
            share = (rows.stop - rows.start) / len(y)
            running = {name: 1 * self.params[name] for name in self.running}  # copies
            params = self.params | running
            loss, grads = self._forward_and_backward(x[rows], y[rows], params, own_step, share)
            return loss, grads | {name: share * moment for name, moment in running.items()}

        def of_pieces(numbers: slice) -> tuple[Array, Params]:
            return _summed(map(of_piece, range(numbers.start, numbers.stop)))

        loss, grads = _summed(divide(of_pieces, len(pieces), len(pieces) if on_host(y) else 1))
        for name in self.running:
            self.params[name][...] = grads.pop(name)
        return loss, grads


def _summed(parts: Iterable[tuple[Array, Params]]) -> tuple[Array, Params]:
    remaining = iter(parts)
    loss, grads = next(remaining)
    for more_loss, more_grads in remaining:
        loss = loss + more_loss
        for name, grad in more_grads.items():
            grads[name] += grad
    return loss, grads


def weight_shapes(sizes: Sequence[int], sharing: Sharing | None = None) -> list[tuple[int, int]]:
    """(inputs, outputs) of each affine layer, given the numbers of features, units and classes."""
    inputs = list(sizes[:-1])
    if sharing:
        inputs[0] //= sharing.grid[0] * sharing.grid[1]
        for i, size in enumerate(sharing.windows):
            inputs[i] *= size**2
        inputs[len(sharing.windows)] *= len(regions(sharing.grids[-1]))
    return list(zip(inputs, sizes[1:], strict=True))


def initial_params(
    sizes: Sequence[int],
    weight_scales: Sequence[float | None],
    seed: int,
    dtype: Any = np.float32,
    sharing: Sharing | None = None,
) -> Params:
    """Weights "W1" (M, D, H), ... and zero biases "b1" (M, H), ... for one model per scale.

    Every model scales the same normal draws, so its start does not depend on its neighbours. The
    scale None means 1 / √D in hidden layers, which keeps activations of one size, and a tenth of
    that in the last, so that training starts from nearly equal scores.
    """
    params = {}
    for layer, (inputs, outputs) in enumerate(weight_shapes(sizes, sharing), 1):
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
