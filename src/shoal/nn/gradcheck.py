"""Checking a hand-derived gradient against centred differences."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_count, check_positive

TOLERANCE = 1e-5


@dataclass(frozen=True)
class GradientCheck:
    """The outcome of a check. It is true if the gradient passed."""

    error: float  # the largest relative error, beyond what rounding explains
    worst: tuple[int, ...]  # the coordinate at which it occurs
    checked: int
    kinks: int  # coordinates skipped because the function has no derivative there

    @property
    def passed(self) -> bool:
        return self.checked > 0 and self.error < TOLERANCE

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        verdict = "passed" if self.passed else f"FAILED at {list(self.worst)}"
        counts = f"{self.checked} checked, {self.kinks} skipped at kinks"
        return f"{verdict}: relative error {self.error:.1e} ({counts})"


def check_gradient(
    f: Callable[[np.ndarray], float],
    x: ArrayLike,
    grad: ArrayLike,
    *,
    samples: int | None = None,
    h: float = 1e-5,
    seed: int = 0,
) -> GradientCheck:
    """Compare `grad` with (f(x + h) − f(x − h)) / 2h, on all coordinates or on `samples` of them.

    `f` is called with a float64 copy of `x`, and returns one number.
    """
    x, grad = np.array(x, np.float64), np.asarray(grad, np.float64)
    if grad.shape != x.shape:
        raise ValueError(f"the gradient has shape {grad.shape}, but x has shape {x.shape}")
    check_positive("h", h)
    chosen = np.arange(x.size)
    if samples is not None:
        check_count("samples", samples)
        chosen = np.random.default_rng(seed).permutation(x.size)[:samples]

    def f_at(i: int, offset: float) -> float:
        original = x.flat[i]
        x.flat[i] += offset
        value = float(f(x))
        x.flat[i] = original
        return value

    centre = float(f(x))
    values = np.array([[f_at(i, t * h) for t in (-2, -1, 1, 2)] for i in chosen.tolist()])
    slopes = np.diff(np.insert(values, 2, centre, axis=1), axis=1) / h
    numeric, analytic = slopes[:, 1:3].mean(axis=1), grad.flat[chosen]
    size = np.maximum(np.abs(numeric) + np.abs(analytic), np.finfo(float).tiny)
    rounding = 4 * np.finfo(float).eps * np.abs(values).max(axis=1) / h
    with np.errstate(invalid="ignore"):
        errors = np.abs(numeric - analytic) / size
    errors[np.abs(numeric - analytic) <= rounding] = 0

    # A smooth function's slope changes by equal amounts over equal steps; across a kink it jumps.
    # A disagreement is excused only where such a jump is large enough to have caused it.
    jump = np.abs(np.diff(slopes, n=2, axis=1)).max(axis=1)
    kinks = (errors >= TOLERANCE) & (jump >= np.abs(numeric - analytic))
    errors[kinks] = 0
    worst = np.unravel_index(chosen[errors.argmax()], x.shape)
    return GradientCheck(
        float(errors.max()), tuple(map(int, worst)), int((~kinks).sum()), int(kinks.sum())
    )
