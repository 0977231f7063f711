"""L-BFGS for a convex loss plus a quadratic penalty.

The last few steps s, and the changes y that they made in the gradient, tell how the loss curves.
The two loops of `_direction` turn them into an estimate of Newton's step, starting from a guess at
the inverse Hessian, the preconditioner.
"""

from collections import deque
from collections.abc import Callable
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from shoal.progress import Progress, silent

PAIRS = 10  # of s and y that are kept, by default
MOST_STEPS = 2000
ROUNDING = 1e-7  # of a loss that is summed in float32
SUFFICIENT = 1e-4  # the share of the fall that the slope promises which a step must reach
LAST_GAIN = 20  # about so many times less than the tolerance is gained in the last step
NEGLIGIBLE = 1e-6  # an objective; without a penalty, the loss may fall for ever


class Evaluation(NamedTuple):
    """What is known of the loss, without the penalty, at one point."""

    loss: float
    gradient: np.ndarray
    curvature: np.ndarray  # whatever the preconditioner needs


# Given a gradient, the curvature and the penalty, it returns about Hessian⁻¹ · gradient.
Preconditioner = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Lbfgs:
    """Minimises loss(x) + ½ Σ penalty · x². Each call goes on from where the last one ended."""

    def __init__(self, x: np.ndarray, precondition: Preconditioner, pairs: int = PAIRS) -> None:
        self.x, self.precondition = x, precondition
        self._loss: Callable[[np.ndarray], Evaluation] | None = None
        self._pairs: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=pairs)  # of the loss alone

    def minimise(
        self,
        loss: Callable[[np.ndarray], Evaluation],
        penalty: np.ndarray,
        tolerance: float,
        progress: Progress = silent,
    ) -> list[float]:
        """Go on until about the share `tolerance` is left to gain. Returns the objectives."""
        if loss is not self._loss:
            self._loss, self._at_x = loss, loss(self.x)
        objectives = [_objective(self._at_x, self.x, penalty)]
        done = 0.0
        for _ in range(MOST_STEPS):
            gradient = self._at_x.gradient + penalty * self.x
            direction = self._direction(gradient, penalty)
            slope = float(np.vdot(gradient, direction))
            if (
                slope >= 0
                or objectives[-1] < NEGLIGIBLE
                or _has_settled(objectives, -slope, tolerance)
            ):
                break
            done = max(done, _share_done(objectives, tolerance))
            progress(done)
            if (lower := self._step(direction, slope, objectives[-1], penalty)) is not None:
                objectives.append(lower)
            elif self._pairs:
                self._pairs.clear()
            else:  # rounding hides whatever is left to gain
                break
        return objectives

    def branch(self, sharper: float) -> Self:
        """A copy, for a loss like the last whose curvature is so many times greater."""
        other = copy(self)
        other._pairs = deque(((s, sharper * y) for s, y in self._pairs), self._pairs.maxlen)
        return other

    def _direction(self, gradient: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        pairs = [(s, y + penalty * s) for s, y in self._pairs]
        curved = [(s, y, sy) for s, y in pairs if (sy := np.vdot(s, y)) > 0]
        direction, shares = -gradient, []
        for s, y, sy in reversed(curved):
            shares.append(np.vdot(s, direction) / sy)
            direction -= shares[-1] * y
        direction = self.precondition(direction, self._at_x.curvature, penalty)
        if curved:  # the preconditioner gives the shape, and the last step the size
            _, y, sy = curved[-1]
            direction *= sy / np.vdot(y, self.precondition(y, self._at_x.curvature, penalty))
        for s, y, sy in curved:
            direction += (shares.pop() - np.vdot(y, direction) / sy) * s
        return direction

    def _step(
        self, direction: np.ndarray, slope: float, objective: float, penalty: np.ndarray
    ) -> float | None:
        """Go all or a part of the way, and return the lower objective, if there is one."""
        assert self._loss
        length = 1.0
        while -slope * length > ROUNDING * max(objective, 0.01):
            x = self.x + length * direction
            there = self._loss(x)
            rise = _objective(there, x, penalty) - objective
            if rise <= SUFFICIENT * slope * length:
                self._pairs.append((x - self.x, there.gradient - self._at_x.gradient))
                self.x, self._at_x = x, there
                return objective + rise
            # To the bottom of the parabola through what is known.
            length *= max(0.1, 0.5 / (1 - rise / (slope * length)))
        return None


def _has_settled(objectives: list[float], promised: float, tolerance: float) -> bool:
    """In a narrow valley one step promises too little, so the last third of the way counts too."""
    recent = max(len(objectives) // 3, 2)
    if len(objectives) <= recent:
        return False
    return max(objectives[-1 - recent] - objectives[-1], 4 * promised) < tolerance * objectives[-1]


def _share_done(objectives: list[float], tolerance: float) -> float:
    """A guess, from how far the gains have shrunk. Each further digit takes longer to get."""
    last = tolerance * objectives[-1] / LAST_GAIN
    gains = np.maximum(-np.diff(objectives), last)
    if len(gains) < 2 or gains.max() <= last:
        return 0.0
    share = np.log(gains.max() / gains[-2:].mean()) / np.log(gains.max() / last)
    return min(max(float(share), 0) ** 2, 0.95)


def _objective(evaluation: Evaluation, x: np.ndarray, penalty: np.ndarray) -> float:
    return evaluation.loss + 0.5 * float(np.vdot(penalty * x, x))
