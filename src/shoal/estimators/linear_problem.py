"""A linear classifier's loss on all the training rows, and its preconditioner.

The point is one matrix (C, D + 1): each class's weights on the centred rows, and then its bias.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shoal.compute.arrays import Array, namespace, on_host, to_device_of, to_numpy
from shoal.compute.blocks import blocks
from shoal.compute.devices import put
from shoal.compute.randomness import sample
from shoal.compute.subspace import leading_axes
from shoal.compute.threads import map_threads, sum_threads
from shoal.data.rows import Rows
from shoal.features.scaling import Scaler
from shoal.nn.lbfgs import Evaluation

BLOCK_VALUES, LEAST_BLOCK, MOST_BLOCK = 2**19, 512, 2**14  # a block meets both products in cache
KEPT_BYTES = 2**28  # of scaled rows; more are scaled anew in each pass
ALL_AXES_UP_TO, LEADING_AXES, AXES_ROWS = 1024, 256, 8192
MANY_CLASSES, SMALL_PRODUCT, LEAST_PIECE = 100, 10**6, 32  # in multiplications, and rows
BRAKE = 0.1  # of the weights' penalty, or at most of the curvature at the start
FAR = 5  # times the median row's length

RowLosses = Callable[[Array, Array], tuple[Array, Array]]


class LinearProblem:
    """The `rows`, scaled by `scaler`, which must also centre them."""

    def __init__(
        self, rows: Rows, weights: np.ndarray | None, scaler: Scaler, device: str = "cpu"
    ) -> None:
        self.index, copies = np.concatenate(rows.views), len(rows.views)
        self.count, self.width, self.classes = len(self.index), rows.shape[1], len(rows.classes)
        self.labels = put(np.tile(rows.labels.astype(np.int64), copies), device)
        self.weights = None
        if weights is not None:
            self.weights = put(np.tile(weights / weights.mean(), copies).astype(np.float32), device)
        self.source, self.scaler = scaler.placed(rows.source, device)
        self.threads = None if device == "cpu" else 1
        size = np.clip(BLOCK_VALUES // max(self.width, self.classes), LEAST_BLOCK, MOST_BLOCK)
        self.parts = blocks(self.count, int(size) * (1 if device == "cpu" else 64))
        self._kept: dict[int, Array] = {}
        if 4 * self.count * self.width <= KEPT_BYTES:
            scaled = map_threads(self._block, self.parts, self.threads)
            self._kept = {part.start: x for part, x in zip(self.parts, scaled, strict=True)}
        counted = self.index if weights is None else self.index[np.tile(weights > 0, copies)]
        some = counted[np.sort(sample(len(counted), AXES_ROWS, seed=0))]
        self.spread = Spread.of(scaler, rows.source, some)

    def evaluate(self, row_losses: RowLosses, point: np.ndarray) -> Evaluation:
        """The weighted mean of the rows' losses, in one pass over the blocks."""
        w = to_device_of(self.source, np.ascontiguousarray(point[:, :-1].T))
        b = to_device_of(self.source, point[:, -1].copy())

        def sums(part: slice) -> np.ndarray:
            """For each class: dw, db, its own rows' dscores, and for the first class the loss."""
            x, y, xp = self._block(part), self.labels[part], namespace(w)
            losses, dscores = row_losses(_scores(x, w, b), y)
            if self.weights is not None:
                losses, dscores = losses * self.weights[part], dscores * self.weights[part, None]
            out = np.zeros((self.classes, self.width + 3), np.float32)
            out[:, :-3] = to_numpy(dscores.mT @ x)
            out[:, -3] = to_numpy(xp.sum(dscores, axis=0))
            own = dscores[xp.arange(len(y), device=y.device), y]
            out[:, -2] = np.bincount(to_numpy(y), to_numpy(own), self.classes)
            out[0, -1] = float(xp.sum(losses))
            return out

        total = np.zeros((self.classes, self.width + 3))
        with np.errstate(all="ignore"):  # some BLAS raise false flags
            total = sum_threads(sums, self.parts, total, self.threads) / self.count
        # Half the sum of |dscores|, of which only each row's own is negative.
        curvature = np.maximum(total[:, -3:-2] / 2 - total[:, -2:-1], 0)
        gradient = total[:, :-2].astype(np.float32)
        return Evaluation(float(total[0, -1]), gradient, curvature.astype(np.float32))

    def _block(self, part: slice) -> Array:
        if part.start in self._kept:
            return self._kept[part.start]
        return self.scaler.take(self.source, self.index[part])


def _scores(x: Array, w: Array, b: Array) -> Array:
    """x @ w + b.  (N, D), (D, C), (C,) -> (N, C)

    OpenBLAS copies the factors of all but small products, which for few classes takes longer than
    multiplying them. Those scores are stored class by class, since NumPy is slow along short rows.
    """
    (width, classes), count = w.shape, len(x)
    if not on_host(x) or classes >= MANY_CLASSES:
        scores = x @ w
        scores += b
        return scores
    piece = SMALL_PRODUCT // (width * classes)
    cut = count // piece * piece if piece >= LEAST_PIECE else 0
    scores = np.empty((classes, count), x.dtype).T
    if cut:
        scores[:cut] = (x[:cut].reshape(-1, piece, width) @ w).reshape(cut, classes)
    scores[cut:] = x[cut:] @ w
    scores += b
    return scores


@dataclass(frozen=True)
class Spread:
    """The rows' `variances` along their leading `axes` (D, r), and the mean along all others.

    A class's Hessian is about c · covariance + reg, where c is the mean of p (1 − p). Dividing by
    that along each axis makes the valley round, and L-BFGS then takes a tenth of the passes.
    """

    axes: np.ndarray
    variances: np.ndarray
    rest: float

    @classmethod
    def of(cls, scaler: Scaler, X: np.ndarray, rows: np.ndarray) -> "Spread":
        width = X.shape[1]
        if width > ALL_AXES_UP_TO:
            rows = rows[:: len(rows) * width // 2**23 + 1]
        x = scaler.take(X, rows) / np.float32(len(rows) ** 0.5)
        # A far row curves the loss only until it is fitted, so it must not decide the steps.
        lengths = np.linalg.norm(x, axis=1, keepdims=True)
        if longest := FAR * np.median(lengths):
            x *= longest / np.maximum(lengths, longest)
        if width <= min(ALL_AXES_UP_TO, len(x)):
            axes = np.linalg.eigh(x.T @ x)[1]
        else:
            basis = leading_axes(x, min(LEADING_AXES, len(x), width), iterations=1, seed=0)
            short = x @ basis
            axes = basis @ np.linalg.eigh(short.T @ short)[1]
        variances = np.square(x @ axes).sum(axis=0)
        total, others = float(np.vdot(x, x)), max(width - len(variances), 1)
        floor = 1e-6 * total / width + 1e-30
        return cls(axes, variances + floor, max((total - float(variances.sum())) / others, floor))

    def precondition(
        self, gradient: np.ndarray, curvature: np.ndarray, penalty: np.ndarray
    ) -> np.ndarray:
        # A class whose rows are all fitted has hardly any curvature, but regains it within a step.
        # So each class's is blended with the mean, and the unpenalised bias gets a brake.
        c, reg = (curvature + curvature.mean()) / 2 + np.float32(1e-12), penalty[0]
        variance = float(self.variances.sum()) / len(self.axes) + self.rest
        brake = BRAKE * min(float(reg) / variance, 1 / len(c))
        dw, db = gradient[:, :-1], gradient[:, -1:]
        along = dw @ self.axes
        step = (along / (c * self.variances + reg)) @ self.axes.T
        if self.axes.shape[1] < len(self.axes):
            step += (dw - along @ self.axes.T) / (c * self.rest + reg)
        return np.hstack([step, db / (c + brake)])
