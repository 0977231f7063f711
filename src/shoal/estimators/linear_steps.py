"""L-BFGS's preconditioner for a linear classifier: a guess at each class's inverse Hessian.

A class's Hessian is about c · covariance + reg, where c is the mean of p (1 − p). Dividing by that
along each axis makes the valley round, and L-BFGS then takes a tenth of the passes.

Among many classes, only the rows near a class curve its loss. Those lie around a centre m, part of
the way to the class's mean, and are spread out in that direction. So the bias is moved as if the
rows were centred on m, and the Hessian gains a multiple of c · m mᵀ. That halves the passes again.
"""

from dataclasses import dataclass

import numpy as np

from shoal.compute.subspace import leading_axes
from shoal.features.scaling import Scaler

ALL_AXES_UP_TO, LEADING_AXES = 1024, 256
BRAKE = 0.1  # of the weights' penalty, or at most of the curvature at the start
FAR = 5  # times the median row's length
TO_THE_MEAN, ALONG_THE_CENTRE = 0.6, 0.4  # the part of the way, and the multiple


@dataclass(frozen=True)
class Spread:
    """The rows' `variances` along their leading `axes` (D, r), and the mean along all others."""

    axes: np.ndarray
    variances: np.ndarray
    rest: float
    centres: np.ndarray | None  # (C, D), if the classes are many

    @classmethod
    def of(
        cls, scaler: Scaler, X: np.ndarray, rows: np.ndarray, class_means: np.ndarray | None
    ) -> Spread:
        width = X.shape[1]
        if width > ALL_AXES_UP_TO:
            rows = rows[:: len(rows) * width // 2**23 + 1]
        x = scaler.take(X, rows) / np.float32(len(rows) ** 0.5)
        # A far row curves the loss only until it is fitted, so it must not decide the steps.
        if longest := FAR * np.median(np.linalg.norm(x, axis=1)):
            x = _shortened(x, longest)
            if class_means is not None:
                class_means = _shortened(class_means, longest * len(rows) ** 0.5)
        if width <= min(ALL_AXES_UP_TO, len(x)):
            axes = np.linalg.eigh(x.T @ x)[1]
        else:
            basis = leading_axes(x, min(LEADING_AXES, len(x), width), iterations=1, seed=0)
            short = x @ basis
            axes = basis @ np.linalg.eigh(short.T @ short)[1]
        variances = np.square(x @ axes).sum(axis=0)
        total, others = float(np.vdot(x, x)), max(width - len(variances), 1)
        floor = 1e-6 * total / width + 1e-30
        rest = max((total - float(variances.sum())) / others, floor)
        centres = None if class_means is None else TO_THE_MEAN * class_means
        return cls(axes, variances + floor, rest, centres)

    def precondition(
        self, gradient: np.ndarray, curvature: np.ndarray, penalty: np.ndarray
    ) -> np.ndarray:
        # A class whose rows are all fitted has hardly any curvature, but regains it within a step.
        # So each class's is blended with the mean, and the unpenalised bias gets a brake.
        c, reg = (curvature + curvature.mean()) / 2 + np.float32(1e-12), penalty[0]
        variance = float(self.variances.sum()) / len(self.axes) + self.rest
        brake = BRAKE * min(float(reg) / variance, 1 / len(c))
        dw, db = gradient[:, :-1], gradient[:, -1:]
        if (m := self.centres) is None:
            return np.hstack([self._divided(dw, c, reg), db / (c + brake)])
        step, towards = self._divided(dw - m * db, c, reg), self._divided(m, c, reg)
        more = ALONG_THE_CENTRE * c  # of m mᵀ, by Sherman and Morrison's formula
        step -= towards * (more * _dots(m, step) / (1 + more * _dots(m, towards)))
        return np.hstack([step, db / (c + brake) - _dots(m, step)])

    def _divided(self, dw: np.ndarray, c: np.ndarray, reg: np.ndarray) -> np.ndarray:
        """Each class's row, by c · covariance + reg."""
        along = dw @ self.axes
        step = (along / (c * self.variances + reg)) @ self.axes.T
        if self.axes.shape[1] < len(self.axes):
            step += (dw - along @ self.axes.T) / (c * self.rest + reg)
        return step


def _shortened(rows: np.ndarray, longest: float) -> np.ndarray:
    rows *= longest / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), longest)
    return rows


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.vecdot(a, b)[:, None]
