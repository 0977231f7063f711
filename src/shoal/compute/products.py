"""Matrix products, laid out for stacks of models."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from operator import iadd

import numpy as np

from shoal.compute.arrays import Array, on_host
from shoal.compute.devices import autocast
from shoal.compute.divide import THREAD_PRODUCTS, divide
from shoal.compute.rounded import rounded_matmul, rounding_pays
from shoal.compute.scaled_bytes import ScaledBytes

_in_bytes = ContextVar("in_bytes", default=False)


@contextmanager
def products_in(precision: str, device: str) -> Iterator[None]:
    """Inside the block, a `product` rounds its factors to `precision`; all else stays float32."""
    with in_bytes(precision == "int8"), autocast(device, enabled=precision == "bfloat16"):
        yield


@contextmanager
def in_bytes(wanted: bool) -> Iterator[None]:
    """Whether large products of floats are rounded to 8 bits inside the block."""
    token = _in_bytes.set(wanted)
    try:
        yield
    finally:
        _in_bytes.reset(token)


def product(a: Array, b: Array) -> Array:
    """a @ b.  ([M,] N, D), ([M,] D, H) -> ([M,] N, H)

    The result is stored column by column. A stack of such matrices is one tall matrix, so an `a`
    that all M models share meets them in one wide product; and sums over a few classes run along
    whole rows of memory. `a` may be `ScaledBytes`, and then the product is taken in 8 bits.
    """
    rounds = _in_bytes.get() and on_host(a) and rounding_pays(a.shape[-2], *b.shape[-2:])
    multiply = rounded_matmul if rounds else matmul
    if a.ndim == 2 and b.ndim == 3:
        models, inner, width = b.shape
        tall = multiply(b.mT.reshape(models * width, inner), a.mT)
        return tall.reshape(models, width, -1).mT
    return multiply(b.mT, a.mT).mT


def matmul(a: Array, b: Array) -> Array:
    """a @ b. NumPy's is divided along its longest side, if there is a thread pool."""
    if isinstance(b, ScaledBytes):
        return b.left_product(a)
    if not on_host(a):
        return (a @ b).to(a.dtype)  # the product itself may be in bfloat16
    (height, inner), width = a.shape[-2:], b.shape[-1]
    most = height * inner * width // THREAD_PRODUCTS
    if most < 2:
        return a @ b
    if inner > max(height, width):
        return reduce(iadd, divide(lambda part: a[..., part] @ b[..., part, :], inner, most))
    out = np.empty((*a.shape[:-1], width), np.result_type(a, b))
    if height > width:
        divide(lambda part: np.matmul(a[..., part, :], b, out=out[..., part, :]), height, most)
    else:
        divide(lambda part: np.matmul(a, b[..., part], out=out[..., part]), width, most)
    return out
