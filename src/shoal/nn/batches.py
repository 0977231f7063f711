"""The batch of each training step."""

from collections.abc import Callable

import numpy as np

from shoal.nn.backend import Array, beside, generator


class Batches:
    """Draws from `rows`, in an order that depends only on the seed and the step.

    `read(rows, step)` returns those rows ready for the network, and `y` holds every row's class.
    An epoch is a fresh shuffle cut into whole batches or, with `replace`, as many batches drawn
    with replacement.
    """

    def __init__(
        self,
        read: Callable[[np.ndarray, int], Array],
        y: np.ndarray,
        rows: np.ndarray,
        batch_size: int,
        seed: int,
        replace: bool = False,
    ) -> None:
        self.read, self.y, self.rows, self.seed, self.replace = read, y, rows, seed, replace
        self.size = batch_size if replace else min(batch_size, len(rows))
        self.per_epoch = max(len(rows) // self.size, 1)
        self._epoch, self._order = -1, rows

    def __call__(self, step: int) -> tuple[Array, Array]:
        epoch, position = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            rng = generator(self.seed, "batches", epoch)
            self._order = rng.choice(self.rows, (self.per_epoch, self.size), self.replace)
            self._epoch = epoch
        rows = self._order[position]
        x = self.read(rows, step)
        return x, beside(self.y[rows], x)
