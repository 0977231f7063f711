"""Users' arrays, checked once at the public edge."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from shoal.compute.compiled import kernel

TYPES = [np.float64, np.float32, np.uint8]
MAX_FEATURES = 2**22
LARGEST = float(np.finfo(np.float32).max)


def as_rows(estimator: BaseEstimator, X: Any, *, fitting: bool = False) -> np.ndarray:
    """Return X as (N, D) `uint8`, float32 or float64, without a copy where it already is.

    When `fitting`, the estimator records the shape of a row; otherwise X must have that shape.
    """
    if isinstance(X, list | tuple):
        X = np.asarray(X)
    shape = tuple(getattr(X, "shape", ())[1:])
    if math.prod(shape) > MAX_FEATURES:
        raise ValueError(f"a row has shape {shape}, but the limit is {MAX_FEATURES:,} values")
    if len(shape) > 1:
        X = np.reshape(np.asarray(X), (len(X), math.prod(shape)))
    if getattr(X, "dtype", None) == np.float16:
        X = X.astype(np.float32)
    ready = _is_ready(X) and not hasattr(estimator, "feature_names_in_")
    if ready and fitting:
        estimator.n_features_in_ = X.shape[1]
    elif not ready or X.shape[1] != estimator.n_features_in_:
        # scikit-learn's checks take longer than a small prediction, so ready arrays skip them.
        X = validate_data(
            estimator, X, reset=fitting, dtype=TYPES, order="C", ensure_all_finite=False
        )
    if fitting:
        some = X[:: len(X) // 256 + 1]
        estimator.input_shape_ = shape or X.shape[1:]
        estimator.input_range_ = float(some.min()), float(some.max())
    else:
        _check_layout(shape, estimator.input_shape_)
    if X.dtype != np.uint8 and (row := _first_bad_row(X)) >= 0:
        raise ValueError(
            f"row {row} of X contains NaN, infinity or a value beyond ±{LARGEST:.1e}; "
            "fill the value in or drop the row"
        )
    return X


def _is_ready(X: Any) -> bool:
    matrix = type(X) is np.ndarray and X.ndim == 2 and X.size > 0
    return matrix and X.dtype in TYPES and X.flags.c_contiguous


def _check_layout(shape: tuple[int, ...], fitted: tuple[int, ...]) -> None:
    """Channels-first images flatten to the right length, and would be scrambled in silence."""
    given, expected = ([size for size in s if size != 1] for s in (shape, fitted))
    if len(given) > 1 and len(expected) > 1 and given != expected:
        raise ValueError(f"the images have shape {shape}, but those in training had {fitted}")


@kernel
def _first_bad_row(X: np.ndarray) -> int:
    for i in range(len(X)):
        bad = 0
        for j in range(X.shape[1]):
            bad += not abs(X[i, j]) <= LARGEST
        if bad:
            return i
    return -1


def float_type(X: np.ndarray) -> type[np.floating]:
    """The precision of results for X: float64 stays so, and the rest becomes float32."""
    return np.float64 if X.dtype == np.float64 else np.float32


def sample_rows(rows: ArrayLike, count: int, seed: int) -> np.ndarray:
    """At most `count` of `rows`, drawn at random and sorted, so that memory is read in order."""
    return np.sort(np.random.default_rng(seed).permutation(np.asarray(rows))[:count])
