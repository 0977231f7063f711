"""Turning training examples into batches: augmented, centred and scaled."""

from functools import cached_property

import numpy as np

from shoal.arrays import sample_rows
from shoal.estimators.examples import Examples
from shoal.features.scaling import Scaler
from shoal.nn.backend import generator
from shoal.nn.batches import Batches

SAMPLE_ROWS = 1000  # on which training accuracy is measured
SCALING_ROWS = 4000  # from which scaling is learnt, where features exist only batch by batch


class Feed:
    def __init__(self, train: Examples, scaling: str, seed: int) -> None:
        self.train, self.seed = train, seed
        known = self._plain(SCALING_ROWS) if train.jitter else train
        rows = np.arange(len(known.X)) if known.mirrored else known.rows
        self.scaler = Scaler.fit(known.X, rows, scaling)

    @cached_property
    def sample(self) -> Examples:
        return self._plain(SAMPLE_ROWS)

    def batches(self, size: int) -> Batches:
        train, buffer = self.train, np.empty((size, self.train.width), np.float32)

        def read(rows: np.ndarray, step: int) -> np.ndarray:
            X = train.X
            if train.jitter:
                X = train.jitter(X, rows, generator(self.seed, "jitter", step))
                rows = np.arange(len(X))
            elif train.mirrored:
                rows = rows + len(train.y) * generator(self.seed, "flip", step).integers(
                    2, size=size
                )
            return self.scaler.apply(X, rows, buffer)

        return Batches(read, train.y, train.rows, size, self.seed)

    def _plain(self, count: int) -> Examples:
        """Some of the examples, with their features taken and nothing shifted."""
        some = self.train.only(sample_rows(self.train.rows, count, self.seed))
        return some.with_inputs(some.jitter.extractor(some.inputs)) if some.jitter else some
