"""The batch of each training step: drawn on the host, and read wherever the data lives."""

from collections.abc import Callable

import numpy as np

from shoal.compute.arrays import Array
from shoal.compute.randomness import generator

type Draw = dict[str, Array]  # the few numbers that decide a step


class Batches:
    """Draws rows with the classes `y`, in an order that depends only on the seed and the step.

    An epoch is a fresh shuffle cut into whole batches or, with `replace`, as many batches drawn
    with replacement. With `weights`, an epoch holds each row as often as its share of them says,
    give or take one. A draw has the batch's "rows" and their classes "y", and whatever else
    `augment(draw, step)` adds. `read(draw)` returns the network's inputs and targets.
    """

    def __init__(
        self,
        read: Callable[[Draw], tuple[Array, Array]],
        y: np.ndarray,
        batch_size: int,
        seed: int,
        replace: bool = False,
        augment: Callable[[Draw, int], Draw] | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        self.read, self.augment, self.y = read, augment, y.astype(np.intp)
        self.seed, self.replace, self.weights = seed, replace, weights
        self.size = batch_size if replace else min(batch_size, len(y))
        self.per_epoch = max(len(y) // self.size, 1)
        self._epoch, self._order = -1, np.empty(0, np.intp)

    def draw(self, step: int) -> Draw:
        epoch, position = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            rng = generator(self.seed, "batches", epoch)
            self._order = rng.choice(len(self.y), (self.per_epoch, self.size), self.replace)
            if self.weights is not None:
                ends = np.cumsum(self.weights)
                marks = (self._order + rng.random()) * (ends[-1] / len(ends))
                self._order = np.searchsorted(ends[:-1], marks, side="right")
            self._epoch = epoch
        draw = {"rows": self._order[position], "y": self.y[self._order[position]]}
        return self.augment(draw, step) if self.augment else draw
