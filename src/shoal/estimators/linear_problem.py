"""A linear classifier's loss on all the training rows.

The point is one matrix (C, D + 1): each class's weights on the centred rows, and then its bias.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from shoal.compute.arrays import Array, namespace, on_host, to_device_of, to_numpy
from shoal.compute.blocks import blocks
from shoal.compute.devices import put
from shoal.compute.randomness import sample
from shoal.compute.threads import map_threads, sum_threads
from shoal.data.rows import Rows
from shoal.estimators.linear_steps import Spread
from shoal.features.scaling import Scaler
from shoal.nn.lbfgs import Evaluation

BLOCK_VALUES, LEAST_BLOCK, MOST_BLOCK = 2**19, 512, 2**14  # a block meets both products in cache
KEPT_BYTES = 2**28  # of scaled rows; more are scaled anew in each pass
AXES_ROWS = 8192
MANY_CLASSES, SMALL_PRODUCT, LEAST_PIECE = 100, 10**6, 32  # in multiplications, and rows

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
        means = _class_means(rows, weights, scaler) if self.classes >= MANY_CLASSES else None
        self.spread = Spread.of(scaler, rows.source, some, means)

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


def _class_means(rows: Rows, weights: np.ndarray | None, scaler: Scaler) -> np.ndarray:
    """Of the scaled rows.  (C, D)"""
    classes, weights = len(rows.classes), np.ones(len(rows)) if weights is None else weights
    totals = np.bincount(rows.labels, weights, classes)[rows.labels]
    shares = (weights / np.where(totals, totals, 1)).astype(np.float32)

    def sums(part: slice) -> np.ndarray:
        y, x = rows.labels[part], scaler.take(rows.source, rows.index[part])
        return csr_array((shares[part], (y, np.arange(len(y)))), (classes, len(y))) @ x

    total = np.zeros((classes, rows.shape[1]), np.float32)
    return sum_threads(sums, blocks(len(rows), AXES_ROWS), total)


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
