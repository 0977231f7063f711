"""Checking a hand-derived gradient against centred differences."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_count, check_positive

TOLERANCE = 1e-5
REPEATS = 4  # of f(x), to see whether it is random


@dataclass(frozen=True)
class GradientCheck:
    """The outcome of a check. It is true if the gradient passed."""

    error: float  # the largest relative error
    worst: tuple[int, ...]  # the coordinate at which it occurs
    checked: int
    kinks: int  # coordinates skipped because the function has no derivative there
    analytic: float  # the given gradient at `worst`
    numerical: float  # the centred difference there
    random: bool = False  # f(x) changes from call to call, so nothing was checked
    all_zeros: bool = False  # as a function that is not yet written returns
    zeros_allowed: bool = False  # in one parameter of a model that has other gradients

    @property
    def passed(self) -> bool:
        suspect = self.all_zeros and not self.zeros_allowed
        return self.checked > 0 and self.error < TOLERANCE and not suspect

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        if self.random:
            return (
                "FAILED: f is random, since it gives different values for the same x; "
                "fix its seed, as for dropout"
            )
        text = (
            f"{'passed, worst' if self.passed else 'FAILED'} at {list(self.worst)}: "
            f"analytic {self.analytic:.7g}, numerical {self.numerical:.7g}, "
            f"relative error {self.error:.1e} "
            f"({self.checked} checked, {self.kinks} skipped at kinks)"
        )
        if self.all_zeros and self.passed:
            return f"{text}; the gradient is all zeros, so the loss ignores this parameter here"
        if self.all_zeros:
            return f"{text}; the gradient is all zeros: is it written yet?"
        return text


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
    grad: ArrayLike | None = None,
    *,
    samples: int | None = None,
    h: float = 1e-5,
    seed: int = 0,
) -> Any:
    """Compare `grad` with (f(x + h) − f(x − h)) / 2h, in float64; return a `GradientCheck`.

    `f` returns the loss, or (loss, grad), in which case `grad` may be left out. A random `f` fails.
    So does a gradient of all zeros, which a function that is not yet written would pass with.

    `check_gradient(model, X, y)` checks each parameter of anything with `params` and
    `loss(X, y) -> (loss, grads)`, and returns a `ModelCheck`. `samples` limits the coordinates
    that are tried: by default all of a function's, and 50 of each of a model's parameters.
    """
    check_positive("h", h)
    if samples is not None:
        check_count("samples", samples)
    if callable(grad):
        raise ValueError("grad is a function; give its value at x")
    if not hasattr(f, "params"):
        return _check(f, x, grad, samples, h, seed)
    if grad is None:
        raise ValueError("a model is checked with check_gradient(model, X, y); give the labels y")
    if not f.params:
        raise ValueError("the model has no params to check; is its __init__ written yet?")
    originals, X = dict(f.params), np.asarray(x, np.float64)
    f.params.update({name: np.array(value, np.float64) for name, value in originals.items()})
    try:
        _, returned = f.loss(X, grad) or (None, None)
        grads = {name: np.array(value) for name, value in (returned or {}).items()}
        for name, value in originals.items():
            if name not in grads or grads[name].shape != np.shape(value):
                raise ValueError(f"{name} needs a gradient of shape {np.shape(value)}")
        checks = {
            name: _check(lambda _: f.loss(X, grad)[0], p, grads[name], samples or 50, h, seed)
            for name, p in f.params.items()
        }
        # One parameter can rightly have no effect, as a bias before batch norm has none.
        allowed = not all(check.all_zeros for check in checks.values())
        return ModelCheck({name: replace(c, zeros_allowed=allowed) for name, c in checks.items()})
    finally:
        f.params.update(originals)


def value_when_moved(
    f: Callable[[np.ndarray], Any], x: np.ndarray, index: tuple[Any, ...], offset: float
) -> np.ndarray:
    """f(x) with `offset` added to x[index] in place, which is then put back."""
    original = x[index]
    x[index] = original + offset
    try:
        value = f(x)
        if value is None:
            raise ValueError("f returned None; is it written yet?")
        return np.array(value)  # a copy, since it could be a view of x
    finally:
        x[index] = original


def _loss_of(returned: Any) -> float:
    loss = returned[0] if isinstance(returned, tuple) else returned
    if loss is None or np.size(loss) != 1:
        found = "None" if loss is None else f"an array of shape {np.shape(loss)}"
        raise ValueError(f"f returned {found}; it must return one number, or (loss, grad)")
    return float(np.asarray(loss).item())


def _gradient_of(returned: Any) -> Any:
    if not isinstance(returned, tuple) or len(returned) < 2 or returned[1] is None:
        raise ValueError("there is no gradient to check; give grad, or have f return (loss, grad)")
    _loss_of(returned)  # refuses a layer's (out, cache)
    return returned[1]


@contextmanager
def _restoring(x: np.ndarray) -> Iterator[None]:
    """Undo what `f` does to `x`, as a softmax that subtracts the largest score in place does."""
    before = x.copy()
    try:
        yield
    finally:
        x[...] = before


def _check(
    f: Callable[[np.ndarray], Any],
    x: ArrayLike,
    grad: ArrayLike | None,
    samples: int | None,
    h: float,
    seed: int,
) -> GradientCheck:
    # A float64 array is moved in place and put back, so `f` may ignore its argument and read it.
    x = np.require(x, np.float64, "W")
    with _restoring(x):
        grad = np.array(_gradient_of(f(x)) if grad is None else grad, np.float64)
    if grad.shape != x.shape:
        raise ValueError(f"the gradient has shape {grad.shape}, but x has shape {x.shape}")
    chosen = np.random.default_rng(seed).permutation(x.size)[:samples]

    def loss(x: np.ndarray) -> float:
        with _restoring(x):
            return _loss_of(f(x))

    centre, *again = (loss(x) for _ in range(REPEATS))
    if not np.allclose(again, centre, rtol=1e-13, atol=0, equal_nan=True):
        return GradientCheck(np.nan, (), 0, 0, np.nan, np.nan, random=True)

    places = [np.unravel_index(i, x.shape) for i in chosen]
    values = np.array(
        [[value_when_moved(loss, x, place, t * h) for t in (-2, -1, 1, 2)] for place in places]
    )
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
    worst = np.where(kinks, -1, errors).argmax()
    return GradientCheck(
        error=float(errors[worst]),
        worst=tuple(map(int, places[worst])),
        checked=int((~kinks).sum()),
        kinks=int(kinks.sum()),
        analytic=float(analytic[worst]),
        numerical=float(numeric[worst]),
        all_zeros=not grad.any(),
    )
