"""Users' numbers as matrices, in the types that they came in."""

import math
from typing import Any

import numpy as np

from shoal.compute.threads import map_threads
from shoal.neighbors.matrix import Matrix, blocks_of

MAX_FEATURES = 2**22
FEW_VALUES = 2**13  # for which BLAS wakes no threads
LARGEST = float(np.finfo(np.float32).max)


def as_array(X: Any) -> np.ndarray:
    """X as an array of real numbers with a row for each input. It is not copied if it is one."""
    array = np.asarray(X)
    if array.dtype.kind not in "biuf" or array.itemsize > 8 or array.ndim < 2 or not array.size:
        from sklearn.utils import check_array  # converts the rest, or says why it cannot

        array = check_array(X, dtype=np.float64, allow_nd=True, ensure_all_finite=False)
    if math.prod(array.shape[1:]) > MAX_FEATURES:
        raise ValueError(
            f"a row has shape {array.shape[1:]}, but the limit is {MAX_FEATURES:,} values"
        )
    return array


def as_matrix(array: np.ndarray) -> np.ndarray:
    """(N, ...) -> (N, D), laid out as the compiled loops need it."""
    if not (array.dtype.isnative and array.flags.c_contiguous):
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    return array.reshape(len(array), math.prod(array.shape[1:]))


def column_names(X: Any) -> tuple[str, ...]:
    """A data frame's, if they are all text."""
    names = tuple(getattr(X, "columns", ()))
    return tuple(map(str, names)) if all(isinstance(name, str) for name in names) else ()


def working_type(stored: np.dtype) -> np.dtype:
    """The type in which values are computed with, a block at a time."""
    if stored.type is np.uint8:
        return stored
    return np.dtype(float_type(stored))


def float_type(stored: np.dtype) -> type[np.floating]:
    """The precision of the results for such values."""
    return np.float32 if stored.type in (np.uint8, np.float16, np.float32) else np.float64


def first_bad_row(X: Matrix) -> int | None:
    """The first row of a matrix that holds NaN, infinity, or a value that float32 cannot."""

    def first_in(part: slice) -> int | None:
        block = X[part]
        if X.dtype == np.float16:
            surely_sound = np.isfinite(block).all()
        else:  # the sum of squares is the quickest test
            surely_sound = np.vdot(block, block) <= LARGEST
        if surely_sound:
            return None
        sound = np.all(np.abs(block, dtype=np.float64) <= LARGEST, axis=1)
        return None if sound.all() else part.start + int(sound.argmin())

    if X.dtype.kind != "f":
        return None
    if X.size < FEW_VALUES:
        return first_in(slice(0, len(X)))
    found = map_threads(first_in, blocks_of(X))
    return next((row for row in found if row is not None), None)
