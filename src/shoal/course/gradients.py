"""The numerical gradients that the course's notebooks call. `check_gradient` also gives a verdict.

They move `x` in place and put it back, since `f` often ignores its argument and reads the array
from a model.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_positive
from shoal.nn.gradcheck import value_when_moved

Function = Callable[[np.ndarray], Any]


def eval_numerical_gradient(
    f: Function, x: np.ndarray, verbose: bool = True, h: float = 1e-5
) -> np.ndarray:
    """The gradient of the number f(x), in the shape of x. `verbose` prints each coordinate's."""
    _check_movable(x, h)
    grad = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        grad[index] = _slope(f, x, index, h)
        if verbose:
            print(index, grad[index])
    return grad


def eval_numerical_gradient_array(
    f: Function, x: np.ndarray, df: ArrayLike, h: float = 1e-5
) -> np.ndarray:
    """The gradient of Σ f(x) · df: what a backward pass should return for `dout=df`."""
    _check_movable(x, h)
    grad = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        grad[index] = np.sum(_slope(f, x, index, h) * df)
    return grad


def grad_check_sparse(
    f: Function, x: np.ndarray, analytic_grad: ArrayLike, num_checks: int = 10, h: float = 1e-5
) -> None:
    """Print both gradients, and their relative error, at `num_checks` random coordinates."""
    _check_movable(x, h)
    grad = np.asarray(analytic_grad)
    if grad.shape != x.shape:
        raise ValueError(f"the gradient has shape {grad.shape}, but x has shape {x.shape}")
    for _ in range(num_checks):
        index = tuple(np.random.randint(x.shape))
        numerical, analytic = float(_slope(f, x, index, h)), float(grad[index])
        error = abs(numerical - analytic) / (abs(numerical) + abs(analytic) or 1)
        print(f"numerical: {numerical:f} analytic: {analytic:f}, relative error: {error:e}")
    if not grad.any():
        print("The analytic gradient is all zeros: is it written yet?")


def _slope(f: Function, x: np.ndarray, index: tuple[int, ...], h: float) -> np.ndarray:
    """(f(x + h) − f(x − h)) / 2h along one coordinate."""
    return (value_when_moved(f, x, index, h) - value_when_moved(f, x, index, -h)) / (2 * h)


def _check_movable(x: np.ndarray, h: float) -> None:
    check_positive("h", h)
    if not isinstance(x, np.ndarray) or x.dtype.kind != "f":
        found = x.dtype if isinstance(x, np.ndarray) else type(x).__name__
        raise ValueError(f"x has type {found}, and cannot move by h={h:g}; use an array of floats")
