"""The entries of a network's list. Each joins a pair of functions to their parameters."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from shoal.compute.arrays import Array, to_device_of, window
from shoal.compute.products import in_bytes
from shoal.compute.randomness import generator
from shoal.nn import cells, layers
from shoal.nn.cells import Grid

NORM_UPDATE = 0.1  # the share of a batch in the running mean and variance
NOISE_STARTS, NOISE_STRIDE = 65_521, 40_499  # a prime, and 0.618 of it, spread the starts evenly

Params = dict[str, Array]


class Layer(Protocol):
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


class ClassScores(Affine):
    """The last layer. Were its gradient rounded to bytes, small probabilities would become 0."""

    def backward(self, dout: Array, cache: Any, grads: Params) -> Array:
        with in_bytes(False):
            return super().backward(dout, cache, grads)


@dataclass(frozen=True)
class SharedAffine:
    w: str
    b: str
    first: bool  # then it is given a row for each input, and not yet one for each cell
    grid: Grid
    size: int  # of a window

    def forward(self, x: Array, params: Params, step: Array | None) -> tuple[Array, Any]:
        x = cells.cells_as_rows(x, self.grid) if self.first else x
        return cells.shared_affine_forward(x, params[self.w], params[self.b], self.grid, self.size)

    def backward(self, dout: Array, cache: Any, grads: Params) -> Array:
        dx, grads[self.w], grads[self.b] = cells.shared_affine_backward(dout, cache, not self.first)
        return dx


@dataclass(frozen=True)
class RegionMean:
    grid: Grid

    def forward(self, x: Array, params: Params, step: Array | None) -> tuple[Array, Any]:
        return cells.region_mean_forward(x, self.grid)

    def backward(self, dout: Array, cache: Any, grads: Params) -> Array:
        return cells.region_mean_backward(dout, cache)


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
