"""The course's arrays, made ready for the engine."""

import numpy as np
from numpy.typing import ArrayLike


def as_floats(x: ArrayLike) -> np.ndarray:
    """float32 stays so; anything else becomes float64."""
    x = np.asarray(x)
    return x if x.dtype == np.float32 else x.astype(np.float64, copy=False)


def as_matrix(x: ArrayLike) -> np.ndarray:
    """Floats, with all axes after the first flattened."""
    x = as_floats(x)
    return x.reshape(len(x), -1)


def as_labels(y: ArrayLike, n_rows: int, n_classes: float = np.inf) -> np.ndarray:
    """One class index for each row."""
    y = np.asarray(y)
    if y.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"y has shape {y.shape}, but there are {n_rows} rows")
    if y.dtype.kind not in "iu":
        raise ValueError(f"y has type {y.dtype}; the course's labels are integers from 0")
    if not 0 <= y.min() <= y.max() < n_classes:
        raise ValueError(f"y runs from {y.min()} to {y.max()}; use 0 to {n_classes - 1}")
    return y.reshape(-1)


def global_seed() -> int:
    """A seed for the engine, drawn from NumPy's global state."""
    return int(np.random.randint(2**31 - 1))
