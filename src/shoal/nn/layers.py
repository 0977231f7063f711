"""Layers, each with its derivative beside it.

A forward function returns its output and a cache; the backward function takes `dout`, the
gradient of the loss with respect to that output, and the cache. There are N rows, D inputs and H
outputs. Any array may carry a leading axis of M models, which the shapes below leave out.
"""

from typing import Any

from shoal.compute.arrays import Array, namespace
from shoal.compute.products import product

LEAKY_SLOPE = 0.01
GELU_A, GELU_B = 0.7978845608028654, 0.035677408136300125  # √(2 / π), and 0.044715 times that
NORM_EPSILON = 1e-5


def affine_forward(x: Array, w: Array, b: Array) -> tuple[Array, Any]:
    """out = x w + b.  (N, D), (D, H), (H,) -> (N, H)"""
    out = product(x, w)
    out += b[..., None, :]
    return out, (x, w)


def affine_backward(dout: Array, cache: Any, need_dx: bool = True) -> tuple[Array, Array, Array]:
    """dx = dout wᵀ, dw = xᵀ dout, db = Σ dout over rows.  (N, H) -> (N, D), (D, H), (H,)

    A network's first layer passes `need_dx=False`: nothing uses the gradient of the data.
    """
    x, w = cache
    dx = product(dout, w.mT) if need_dx else None
    return dx, product(x.mT, dout), namespace(dout).sum(dout, axis=-2)


def relu_forward(x: Array) -> tuple[Array, Array]:
    """out = max(x, 0)."""
    return x.clip(min=0), x


def relu_backward(dout: Array, x: Array) -> Array:
    """dx = dout where x > 0, else 0."""
    return dout * (x > 0)


def leaky_relu_forward(x: Array) -> tuple[Array, Array]:
    """out = max(x, 0.01 x)."""
    return namespace(x).maximum(x, LEAKY_SLOPE * x), x


def leaky_relu_backward(dout: Array, x: Array) -> Array:
    """dx = dout where x > 0, else 0.01 dout."""
    return namespace(x).where(x > 0, dout, LEAKY_SLOPE * dout)


def sigmoid_forward(x: Array) -> tuple[Array, Array]:
    """out = 1 / (1 + e^−x), written as (1 + tanh(x / 2)) / 2, which cannot overflow."""
    out = 0.5 + 0.5 * namespace(x).tanh(0.5 * x)
    return out, out


def sigmoid_backward(dout: Array, out: Array) -> Array:
    """dx = dout · out · (1 − out)."""
    return dout * out * (1 - out)


def gelu_forward(x: Array) -> tuple[Array, Any]:
    """out = x Φ(x), with the normal distribution function Φ ≈ (1 + tanh(a x + b x³)) / 2."""
    square = x * x
    phi = 0.5 + 0.5 * namespace(x).tanh((GELU_A + GELU_B * square) * x)
    out = x * phi
    return out, (square, phi, out)


def gelu_backward(dout: Array, cache: Any) -> Array:
    """dx = dout (Φ + x Φ'), where Φ' = 2 Φ (1 − Φ) (a + 3 b x²)."""
    square, phi, out = cache
    return (phi + (2 * GELU_A + 6 * GELU_B * square) * out * (1 - phi)) * dout


def batchnorm_forward(
    x: Array, gamma: Array, beta: Array, moments: tuple[Array, Array] | None = None
) -> tuple[Array, Any]:
    """out = γ z + β, where z = (x − mean) / √(var + ε).  (N, H), (H,), (H,) -> (N, H)

    In training, the mean and variance are the batch's, and the cache ends with them. In
    prediction they are the given `moments`.
    """
    xp = namespace(x)
    mean = moments[0] if moments else xp.mean(x, axis=-2)
    z = x - mean[..., None, :]
    var = moments[1] if moments else xp.mean(z * z, axis=-2)
    gain = (var + NORM_EPSILON) ** -0.5
    z *= gain[..., None, :]
    return z * gamma[..., None, :] + beta[..., None, :], (z, gamma * gain, mean, var)


def batchnorm_backward(dout: Array, cache: Any) -> tuple[Array, Array, Array]:
    """dγ = Σ dout z, dβ = Σ dout, dx = γ / √(var + ε) · (dout − dβ / N − z dγ / N).

    The last two terms are what each row does to the others, through the mean and the variance.
    """
    xp, n = namespace(dout), dout.shape[-2]
    z, slope, _, _ = cache
    dgamma, dbeta = xp.sum(dout * z, axis=-2), xp.sum(dout, axis=-2)
    dx = dout - dbeta[..., None, :] / n
    dx -= z * (dgamma[..., None, :] / n)
    dx *= slope[..., None, :]
    return dx, dgamma, dbeta


def layernorm_forward(x: Array, gamma: Array, beta: Array) -> tuple[Array, Any]:
    """out = γ z + β, where z = (x − mean) / √(var + ε).  (N, H), (H,), (H,) -> (N, H)

    The mean and variance are each row's own, so training and prediction do the same.
    """
    xp = namespace(x)
    z = x - xp.mean(x, axis=-1, keepdims=True)
    gain = (xp.mean(z * z, axis=-1, keepdims=True) + NORM_EPSILON) ** -0.5
    z *= gain
    return z * gamma[..., None, :] + beta[..., None, :], (z, gamma, gain)


def layernorm_backward(dout: Array, cache: Any) -> tuple[Array, Array, Array]:
    """dγ = Σ dout z, dβ = Σ dout, dx = (dz − mean(dz) − z mean(dz z)) / √(var + ε), dz = γ dout.

    The means are over a row: they are what each unit does to the others in it.
    """
    xp = namespace(dout)
    z, gamma, gain = cache
    dz = dout * gamma[..., None, :]
    dx = dz - xp.mean(dz, axis=-1, keepdims=True)
    dx -= z * xp.mean(dz * z, axis=-1, keepdims=True)
    return dx * gain, xp.sum(dout * z, axis=-2), xp.sum(dout, axis=-2)


def dropout_forward(x: Array, share: Array, noise: Array) -> tuple[Array, Array]:
    """Zero the units whose uniform `noise` is below `share`; scale the rest to keep the mean."""
    mask = namespace(x).astype(noise >= share, x.dtype)
    mask /= 1 - share
    return x * mask, mask


def dropout_backward(dout: Array, mask: Array) -> Array:
    """dx = dout · mask."""
    return dout * mask


def affine_relu_forward(x: Array, w: Array, b: Array) -> tuple[Array, Any]:
    """out = max(x w + b, 0).  (N, D), (D, H), (H,) -> (N, H)"""
    a, affine_cache = affine_forward(x, w, b)
    out, relu_cache = relu_forward(a)
    return out, (affine_cache, relu_cache)


def affine_relu_backward(dout: Array, cache: Any) -> tuple[Array, Array, Array]:
    """The chain rule through ReLU, then through the affine layer.  (N, H) -> dx, dw, db"""
    affine_cache, relu_cache = cache
    return affine_backward(relu_backward(dout, relu_cache), affine_cache)


ACTIVATIONS = {
    "relu": (relu_forward, relu_backward),
    "leaky_relu": (leaky_relu_forward, leaky_relu_backward),
    "sigmoid": (sigmoid_forward, sigmoid_backward),
    "gelu": (gelu_forward, gelu_backward),
}
