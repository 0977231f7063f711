"""Picking rows and pixels out of a large array, converting them on the way.

The compiled loops give what NumPy's expressions give, several times faster. That does not repay
loading Numba in a process that only predicts, so they are used once something else has loaded it.
"""

import numpy as np

from shoal.compute.arrays import Array, on_host
from shoal.compute.compiled import kernel, numba_is_loaded
from shoal.compute.divide import THREAD_VALUES, divide_elements


def gather(X: Array, rows: Array, mean: Array, scale: Array, out: Array) -> Array:
    """(X[rows] − mean) · scale in one pass, written to the first rows of `out`."""
    out = out[: len(rows)]
    if not on_host(X) or not numba_is_loaded():
        out[...] = (X[rows] - mean) * scale
        return out
    if X.dtype == np.float16:
        X, rows = gather_halves(X, rows), np.arange(len(rows))

    def gather_columns(part: slice) -> None:
        _gather(X, rows, part.start, mean[part], scale[part], out)

    divide_elements(gather_columns, len(mean), out.size // THREAD_VALUES)
    return out


@kernel
def _gather(X: Array, rows: Array, start: int, mean: Array, scale: Array, out: Array) -> None:
    for i in range(len(rows)):
        source, target = X[rows[i], start:], out[i, start:]
        for j in range(len(mean)):
            target[j] = (source[j] - mean[j]) * scale[j]


def gather_halves(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The float16 X[rows] as float32. Numba has no float16, and NumPy converts it slowly."""
    if not numba_is_loaded():
        return X[rows].astype(np.float32)
    out = np.empty((len(rows), X.shape[1]), np.float32)
    _gather_halves(X.view(np.uint16), rows, out)
    return out


@kernel
def _gather_halves(bits: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Move the sign and the other 15 bits to their places, then correct the exponent's bias."""
    bias = np.float32(2.0**112)
    for i in range(len(rows)):
        source, target = bits[rows[i]], out[i]
        for j in range(len(source)):
            sign, size = source[j] & 0x8000, source[j] & 0x7FFF
            beyond = 0x7F800000 if size >= 0x7C00 else 0  # infinity and NaN stay so
            target[j] = np.uint32(sign << 16 | size << 13 | beyond).view(np.float32) * bias


def gather_pixels(images: Array, rows: Array, ys: Array, xs: Array) -> Array:
    """out[i, y, x] = images[rows[i], ys[i, y], xs[i, x]].  (N, H, W, C) -> (len(rows), H, W, C)"""
    if not on_host(images):
        return images[rows[:, None, None], ys.long()[:, :, None], xs.long()[:, None, :]]
    if images.dtype == np.float16:
        picked = gather_halves(images.reshape(len(images), -1), rows)
        images, rows = picked.reshape(-1, *images.shape[1:]), np.arange(len(rows))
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
