"""The few operations that differ between NumPy arrays and PyTorch tensors.

The maths is written against the Array API and these.
"""

from typing import Any

import numpy as np

type Array = Any  # a NumPy array or a PyTorch tensor


def namespace(x: Array) -> Any:
    """The Array API module of `x`. NumPy needs no wrapper, and is quicker without one."""
    if isinstance(x, np.ndarray | np.generic):
        return np
    from array_api_compat import array_namespace

    return array_namespace(x)


def on_host(x: Array) -> bool:
    """Whether `x` is NumPy's. Work on tensors stays on one thread, as Apple's MPS requires."""
    return isinstance(x, np.ndarray)


def to_device_of(x: Array, values: Any, dtype: Any = None) -> Array:
    """Host `values` in the library and on the device of `x`."""
    return namespace(x).asarray(values, dtype=dtype, device=x.device)


def to_numpy(x: Array) -> np.ndarray:
    return x if on_host(x) else x.cpu().numpy()


def window(pool: Array, start: Array, size: int) -> Array:
    """pool[start : start + size], where on a GPU `start` is known only to the card."""
    if on_host(pool):
        return pool[start : start + size]
    return pool[start + namespace(pool).arange(size, device=pool.device)]
