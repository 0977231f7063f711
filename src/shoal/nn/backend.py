"""The few operations that differ between NumPy arrays and PyTorch tensors.

The maths in `nn` is written against the Array API and these.
"""

import inspect
import zlib
from collections.abc import Callable, Iterator
from functools import cache, reduce
from operator import iadd
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from array_api_compat import array_namespace
from numba.extending import overload, register_jitable

from shoal.compute.compiled import kernel
from shoal.compute.devices import Replay
from shoal.compute.threads import divide

Array: TypeAlias = Any  # a NumPy array or a PyTorch tensor
Loss: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]

# The least work that repays waking a thread: multiplications in a product, values in a loop.
THREAD_PRODUCTS, THREAD_VALUES = 2**23, 2**17


def namespace(x: Array) -> Any:
    """The Array API module of `x`. NumPy needs no wrapper, and is quicker without one."""
    return np if isinstance(x, np.ndarray | np.generic) else array_namespace(x)


def on_host(x: Array) -> bool:
    """Whether `x` is NumPy's. Work on tensors stays on one thread, as Apple's MPS requires."""
    return isinstance(x, np.ndarray)


def like(values: Any, x: Array) -> Array:
    """Host `values` in the library, precision and device of `x`."""
    return namespace(x).asarray(values, dtype=x.dtype, device=x.device)


def beside(values: Any, x: Array) -> Array:
    """Host `values`, with their own type, in the library and on the device of `x`."""
    return namespace(x).asarray(values, device=x.device)


def to_numpy(x: Array) -> np.ndarray:
    return x if on_host(x) else x.cpu().numpy()


def generator(seed: int, purpose: str, step: int = 0) -> np.random.Generator:
    """Random numbers that depend on these three alone, so that training can resume anywhere."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), step])


def window(pool: Array, start: Array, size: int) -> Array:
    """pool[start : start + size], where on a GPU `start` is known only to the card."""
    if on_host(pool):
        return pool[start : start + size]
    return pool[start + namespace(pool).arange(size, device=pool.device)]


def stepper(
    step: Callable[[dict[str, Array]], Array], x: Array
) -> Callable[[list[dict[str, np.ndarray]]], Iterator[Array]]:
    """A function that calls `step` on each of some host inputs, moved beside `x` all at once."""
    if on_host(x):
        return lambda inputs: map(step, inputs)
    replay = Replay(step)

    def run(inputs: list[dict[str, np.ndarray]]) -> Iterator[Array]:
        stacked = {name: np.stack([each[name] for each in inputs]) for name in inputs[0]}
        moved = {k: like(v, x) if v.dtype.kind == "f" else beside(v, x) for k, v in stacked.items()}
        return (replay({name: v[i] for name, v in moved.items()}) for i in range(len(inputs)))

    return run


def sqrt(x: Array) -> Array:
    """The square root of an array or, inside a compiled loop, of one number."""
    return namespace(x).sqrt(x)


overload(sqrt)(lambda x: lambda x: np.sqrt(x))


def product(a: Array, b: Array) -> Array:
    """a @ b.  ([M,] N, D), ([M,] D, H) -> ([M,] N, H)

    The result is stored column by column. A stack of such matrices is one tall matrix, so an `a`
    that all M models share meets them in one wide product; and sums over a few classes run along
    whole rows of memory.
    """
    if a.ndim == 2 and b.ndim == 3:
        models, inner, width = b.shape
        tall = _matmul(b.mT.reshape(models * width, inner), a.mT)
        return tall.reshape(models, width, -1).mT
    return _matmul(b.mT, a.mT).mT


def _matmul(a: Array, b: Array) -> Array:
    """a @ b. NumPy's is divided among threads along its longest side."""
    (height, inner), width = a.shape[-2:], b.shape[-1]
    most = height * inner * width // THREAD_PRODUCTS
    if not on_host(a):
        return (a @ b).to(a.dtype)  # the product itself may be in bfloat16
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


def by_rows(loss_of: Loss, scores: Array, y: Array) -> tuple[Array, Array]:
    """loss_of(scores, y), a mean over rows. Many scores are divided among threads, and used up."""
    if not on_host(scores) or scores.size < THREAD_VALUES:
        return loss_of(scores, y)

    def some(rows: slice) -> Array:
        (loss, dscores), share = loss_of(scores[..., rows, :], y[rows]), len(y[rows]) / len(y)
        np.multiply(dscores, share, out=scores[..., rows, :])
        return loss * share

    return reduce(iadd, divide(some, len(y), 2 * scores.size // THREAD_VALUES)), scores


def gather(X: Array, rows: Array, mean: Array, scale: Array, out: Array) -> Array:
    """(X[rows] − mean) · scale in one pass, written to the first rows of `out`."""
    out = out[: len(rows)]
    if on_host(X):
        most = out.size // THREAD_VALUES
        divide(
            lambda part: _gather(X, rows, part.start, mean[part], scale[part], out), len(mean), most
        )
    else:
        out[...] = (X[rows] - mean) * scale
    return out


@kernel
def _gather(X: Array, rows: Array, start: int, mean: Array, scale: Array, out: Array) -> None:
    for i in range(len(rows)):
        source, target = X[rows[i], start:], out[i, start:]
        for j in range(len(mean)):
            target[j] = (source[j] - mean[j]) * scale[j]


def gather_pixels(images: Array, rows: Array, ys: Array, xs: Array) -> Array:
    """out[i, y, x] = images[rows[i], ys[i, y], xs[i, x]].  (N, H, W, C) -> (len(rows), H, W, C)"""
    if not on_host(images):
        return images[rows[:, None, None], ys.long()[:, :, None], xs.long()[:, None, :]]
    out = np.empty((len(rows), *images.shape[1:]), images.dtype)
    _gather_pixels(images.reshape(*images.shape[:2], -1), rows, ys, xs, out.reshape(*ys.shape, -1))
    return out


@kernel
def _gather_pixels(lines: Array, rows: Array, ys: Array, xs: Array, out: Array) -> None:
    channels = lines.shape[2] // xs.shape[1]
    sources = np.empty(lines.shape[2], np.uint32)
    for i in range(len(rows)):
        for x in range(xs.shape[1]):
            for c in range(channels):
                sources[x * channels + c] = xs[i, x] * channels + c
        for y in range(ys.shape[1]):
            line, target = lines[rows[i], ys[i, y]], out[i, y]
            for j in range(len(sources)):
                target[j] = line[sources[j]]


class Step(NamedTuple):
    """What an update rule knows of one model at one step."""

    rate: Array
    reg: Array
    beta1: Array  # the share of the running mean `m` that is kept
    beta2: Array  # the same for the running mean square `v`
    epsilon: Array
    unbias1: Array  # 1 / (1 − beta1^t) at step t
    unbias2: Array


Formula: TypeAlias = Callable[[Array, Array, Array, Array, Step], tuple[Array, Array, Array]]


def update(formula: Formula, w: Array, dw: Array, state: list[Array], table: Array) -> Array:
    """Apply an update rule in place to a stack `w` and its `state`; return each ‖w‖² before.

    `state` holds as many of (m, v) as the rule keeps, and `table` has a `Step` in each of M rows.
    """
    arrays = [w, dw, *state, w, w][:4]  # w stands in for what the rule does not keep
    if on_host(w):
        stored = arrays if w.flags.c_contiguous else [array.mT for array in arrays]
        # Cut along the longer side, as `product` does, so that each thread keeps its own weights.
        lines = (
            stored[0].shape[1] if w.ndim == 3 and stored[0].shape[1] <= stored[0].shape[2] else 1
        )
        flat = [array.reshape(len(w), lines, -1) for array in stored]
        loop, size = _fused(formula, len(state)), flat[0].shape[2]
        most = w.size * (1 + len(state)) // THREAD_VALUES
        return reduce(
            iadd, divide(lambda part: loop(*flat, table, part.start, part.stop), size, most)
        )
    squares = (w * w).reshape(len(w), -1).sum(1)
    step = Step(*table.mT.reshape(-1, len(w), *[1] * (w.ndim - 1)))
    for old, new in zip([w, *state], formula(w, dw, arrays[2], arrays[3], step), strict=False):
        old[...] = new
    return squares


@cache
def _fused(formula: Formula, kept: int) -> Callable[..., np.ndarray]:
    """Compile a rule into one loop, which reads and writes each number once."""
    register_jitable(error_model="numpy")(formula)

    def loop(w: Array, dw: Array, m: Array, v: Array, table: Array, start: int, stop: int) -> Array:
        squares = np.empty(len(w), w.dtype)
        for k in range(len(w)):
            h = table[k]
            step = Step(h[0], h[1], h[2], h[3], h[4], h[5], h[6])
            total = w.dtype.type(0)
            for j in range(w.shape[1]):
                for i in range(np.uint64(start), np.uint64(stop)):  # unsigned: no test for < 0
                    at = k, j, i
                    total += w[at] * w[at]
                    w[at], new_m, new_v = formula(w[at], dw[at], m[at], v[at], step)
                    if kept >= 1:
                        m[at] = new_m
                    if kept >= 2:
                        v[at] = new_v
            squares[k] = total
        return squares

    # Numba's cache notices edits to this file only, so the name carries the rule's own text.
    loop.__qualname__ = f"{formula.__name__}_{zlib.crc32(inspect.getsource(formula).encode()):x}"
    return kernel(loop)
