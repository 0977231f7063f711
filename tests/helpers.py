"""Small inputs that several test files make."""

import gzip
import math
import struct

import numpy as np


def line(start, stop, *shape):
    """The course's test inputs: evenly spaced values in a shape."""
    return np.linspace(start, stop, math.prod(shape)).reshape(shape)


def blobs(n=120, width=6, classes=3, seed=0, spread=3.0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % classes
    return spread * rng.standard_normal((classes, width))[y] + rng.standard_normal((n, width)), y


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_idx(folder, X, y, part="train", separator="-", zipped=False):
    folder.mkdir(parents=True, exist_ok=True)
    for role, array in (("images", X), ("labels", y)):
        content = idx_bytes(np.asarray(array, np.uint8))
        name = f"{part}-{role}{separator}idx{array.ndim}-ubyte" + ".gz" * zipped
        (folder / name).write_bytes(gzip.compress(content) if zipped else content)
    return folder
