"""Turning training examples into batches: augmented, centred and scaled, on any device."""

from functools import cached_property

import numpy as np

from shoal.compute.arrays import Array, namespace
from shoal.compute.devices import put
from shoal.compute.randomness import generator
from shoal.estimators.examples import Examples
from shoal.features.scaling import Scaler
from shoal.inputs.arrays import sample_rows
from shoal.nn.batches import Batches, Draw
from shoal.nn.losses import one_hot

SAMPLE_ROWS = 1000  # on which training accuracy is measured
SCALING_ROWS = 4000  # from which scaling is learnt, where features exist only batch by batch


class Feed:
    def __init__(self, train: Examples, scaling: str, mixup: float, seed: int, device: str) -> None:
        self.train, self.mixup, self.seed, self.device = train, mixup, seed, device
        known = self._plain(SCALING_ROWS) if train.jitter else train
        rows = np.arange(len(known.X)) if known.mirrored else known.rows
        self.scaler = Scaler.fit(known.X, rows, scaling)
        self._placed: dict[int, tuple[Array, Scaler]] = {}

    def placed(self, examples: Examples) -> tuple[Array, Scaler]:
        """Their X on the device, sent once, and the scaling that is left to do there."""
        if id(examples.X) not in self._placed:
            self._placed[id(examples.X)] = self.scaler.placed(examples.X, self.device)
        return self._placed[id(examples.X)]

    @cached_property
    def sample(self) -> Examples:
        return self._plain(SAMPLE_ROWS)

    def batches(self, size: int) -> Batches:
        train, device = self.train, self.device
        jitter = train.jitter and train.jitter.on(device)
        X, scaler = (put(train.X, device), self.scaler.on(device)) if jitter else self.placed(train)
        buffer = put(np.empty((size, train.width), np.float32), device)
        everyone = put(np.arange(size), device)
        like = put(np.zeros(len(train.classes), np.float32), device)

        def read(draw: Draw) -> tuple[Array, Array]:
            if jitter:
                x = scaler.apply(jitter(X, draw["rows"], draw["ys"], draw["xs"]), everyone, buffer)
            else:
                x = scaler.apply(X, draw["rows"], buffer)
            if not self.mixup:
                return x, draw["y"]
            return _blended(x, draw["mix"]), _blended(one_hot(draw["y"], like), draw["mix"])

        return Batches(read, train.labels, size, self.seed, augment=self._augment)

    def _augment(self, draw: Draw, step: int) -> Draw:
        train, rng, size = self.train, generator(self.seed, "augment", step), len(draw["rows"])
        draw["rows"] = train.rows[draw["rows"]]
        if train.jitter:
            draw["ys"], draw["xs"] = train.jitter.draw(size, rng)
        elif train.mirrored:
            draw["rows"] = draw["rows"] + len(train.y) * rng.integers(2, size=size)
        if self.mixup:
            draw["mix"] = rng.beta(self.mixup, self.mixup, (size, 1)).astype(np.float32)
        return draw

    def _plain(self, count: int) -> Examples:
        """Some of the examples, with their features taken and nothing shifted."""
        some = self.train.only(sample_rows(self.train.rows, count, self.seed))
        return some.with_inputs(some.jitter.extractor(some.inputs)) if some.jitter else some


def _blended(x: Array, share: Array) -> Array:
    """Each row with a `share` of its neighbour."""
    return x + share * (namespace(x).roll(x, 1, axis=0) - x)
