"""Checking a hand-derived gradient against centred differences."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_count, check_positive

TOLERANCE = 1e-5


@dataclass(frozen=True)
class GradientCheck:
    """The outcome of a check. It is true if the gradient passed."""

    error: float  # the largest relative error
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


class ModelCheck(dict[str, GradientCheck]):
    """The check of each parameter of a model, by name. It is true if all passed."""

    @property
    def passed(self) -> bool:
        return all(self.values())

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return "\n".join(f"{name}: {check}" for name, check in self.items())


def check_gradient(
    f: Any,
    x: ArrayLike,
    grad: ArrayLike,
    *,
    samples: int | None = None,
    h: float = 1e-5,
    seed: int = 0,
) -> Any:
    """Compare `grad` with (f(x + h) − f(x − h)) / 2h, in float64; return a `GradientCheck`.

    `check_gradient(model, X, y)` checks each parameter of anything with `params` and
    `loss(X, y) -> (loss, grads)`, and returns a `ModelCheck`. `samples` limits the coordinates
    that are tried: by default all of a function's, and 50 of each of a model's parameters.
    """
    check_positive("h", h)
    if samples is not None:
        check_count("samples", samples)
    if not hasattr(f, "params"):
        return _check(f, x, grad, samples, h, seed)
    originals, X = dict(f.params), np.asarray(x, np.float64)
    f.params.update({name: np.array(value, np.float64) for name, value in originals.items()})
    try:
        grads = {name: np.array(value) for name, value in f.loss(X, grad)[1].items()}
        for name, value in originals.items():
            if name not in grads or grads[name].shape != np.shape(value):
                raise ValueError(f"{name} needs a gradient of shape {np.shape(value)}")
        return ModelCheck(
            (name, _check(lambda _: f.loss(X, grad)[0], p, grads[name], samples or 50, h, seed))
            for name, p in f.params.items()
        )
    finally:
        f.params.update(originals)


def _check(
    f: Callable[[np.ndarray], float],
    x: ArrayLike,
    grad: ArrayLike,
    samples: int | None,
    h: float,
    seed: int,
) -> GradientCheck:
    # A float64 array is moved in place and put back, so `f` may ignore its argument and read it.
    x, grad = np.require(x, np.float64, "W"), np.array(grad, np.float64)
    if grad.shape != x.shape:
        raise ValueError(f"the gradient has shape {grad.shape}, but x has shape {x.shape}")
    chosen = np.random.default_rng(seed).permutation(x.size)[:samples]

    def f_at(i: int, offset: float) -> float:
        original = x.flat[i]
        x.flat[i] += offset
        try:
            return float(f(x))
        finally:
            x.flat[i] = original

    centre = float(f(x))
    values = np.array([[f_at(i, t * h) for t in (-2, -1, 1, 2)] for i in chosen.tolist()])
    slopes = np.diff(np.insert(values, 2, centre, axis=1), axis=1) / h
    numeric, analytic = slopes[:, 1:3].mean(axis=1), grad.flat[chosen]
    # A gradient so small that rounding in f could explain the difference is not held against it.
    rounding = 4 * np.finfo(float).eps * np.abs(values).max(axis=1) / h + np.finfo(float).tiny
    size = np.maximum(np.abs(numeric) + np.abs(analytic), rounding / TOLERANCE)
    with np.errstate(invalid="ignore"):
        errors = np.abs(numeric - analytic) / size

    # A smooth function's slope changes by equal amounts over equal steps; across a kink it jumps.
    # A disagreement is excused only where such a jump is large enough to have caused it.
    jump = np.abs(np.diff(slopes, n=2, axis=1)).max(axis=1)
    kinks = (errors >= TOLERANCE) & (jump >= np.abs(numeric - analytic))
    errors[kinks] = 0
    worst = np.unravel_index(chosen[errors.argmax()], x.shape)
    return GradientCheck(
        float(errors.max()), tuple(map(int, worst)), int((~kinks).sum()), int(kinks.sum())
    )
