"""Users' numbers as matrices, in the types that they came in."""

import math
from typing import Any

import numpy as np

from shoal.compute.blocks import row_blocks
from shoal.compute.threads import map_threads

MAX_FEATURES = 2**22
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
    laid_out = np.require(array, array.dtype.newbyteorder("="), "C")
    return laid_out.reshape(len(array), math.prod(array.shape[1:]))


def column_names(X: Any) -> tuple[str, ...]:
    """A data frame's, if they are all text."""
    names = tuple(getattr(X, "columns", ()))
    return tuple(map(str, names)) if all(isinstance(name, str) for name in names) else ()


def working_type(stored: np.dtype) -> np.dtype:
    """The type in which values are computed with, a block at a time."""
    if stored == np.uint8:
        return stored
    return np.dtype(np.float32 if stored in (np.float16, np.float32) else np.float64)


def float_type(stored: np.dtype) -> type[np.floating]:
    """The precision of the results for such values."""
    return np.float64 if working_type(stored) == np.float64 else np.float32


def first_bad_row(X: np.ndarray) -> int | None:
    """The first row of a matrix that holds NaN, infinity, or a value that float32 cannot."""

    def first_in(part: slice) -> int | None:
        block = X[part]
        if X.dtype == np.float64:
            sound = block.min() >= -LARGEST and block.max() <= LARGEST
        else:
            sound = np.isfinite(block).all()
        if sound:
            return None
        within = np.abs(block, dtype=np.float64) <= LARGEST
        return part.start + int(within.all(axis=1).argmin())

    if X.dtype.kind != "f":
        return None
    found = map_threads(first_in, row_blocks(*X.shape))
    return next((row for row in found if row is not None), None)
