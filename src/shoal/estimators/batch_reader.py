"""Turning training rows into batches: augmented, centred and scaled, on any device."""

import numpy as np

from shoal.compute.arrays import Array, namespace
from shoal.compute.devices import put
from shoal.compute.randomness import generator, sample
from shoal.data.rows import Rows
from shoal.estimators.net_settings import NetSettings
from shoal.estimators.preprocessing import Preprocessed
from shoal.features.scaling import Scaler
from shoal.nn.batches import Batches, Draw
from shoal.nn.losses import one_hot

SCALING_ROWS = 4000  # from which scaling is learnt, where features exist only batch by batch


class BatchReader:
    def __init__(self, data: Preprocessed, settings: NetSettings) -> None:
        self.train, self.jitter, self.settings = data.train, data.jitter, settings
        known = self.sample(SCALING_ROWS) if self.jitter else self.train
        self.scaler = Scaler.fit(known.source, np.concatenate(known.views), settings.scaling)
        self._placed: dict[int, tuple[Array, Scaler]] = {}

    def placed(self, rows: Rows) -> tuple[Array, Scaler]:
        """Their source on the device, sent once, and the scaling that is left to do there."""
        if id(rows.source) not in self._placed:
            self._placed[id(rows.source)] = self.scaler.placed(rows.source, self.settings.device)
        return self._placed[id(rows.source)]

    def sample(self, count: int) -> Rows:
        """Some of the training rows, with their features taken and nothing shifted."""
        some = self.train.subset(sample(len(self.train), count, self.settings.seed))
        return some.described_by(self.jitter.unmoved(some[:])) if self.jitter else some

    def batches(self) -> Batches:
        train, settings, device = self.train, self.settings, self.settings.device
        if jitter := self.jitter and self.jitter.on(device):
            X, scaler = put(train.source, device), self.scaler.on(device)
        else:
            X, scaler = self.placed(train)
        buffer = put(np.empty((settings.batch_size, settings.sizes[0]), np.float32), device)
        whole_batch = put(np.arange(settings.batch_size), device)
        a_row_of_scores = put(np.zeros(len(train.classes), np.float32), device)

        def read(draw: Draw) -> tuple[Array, Array]:
            if jitter:
                features = jitter(X, draw["rows"], draw["ys"], draw["xs"])
                x = scaler.apply(features, whole_batch, buffer)
            else:
                x = scaler.apply(X, draw["rows"], buffer)
            if not settings.mixup:
                return x, draw["y"]
            targets = one_hot(draw["y"], a_row_of_scores)
            return _blended(x, draw["mix"]), _blended(targets, draw["mix"])

        size = settings.batch_size
        return Batches(read, train.labels, size, settings.seed, augment=self._augment)

    def _augment(self, draw: Draw, step: int) -> Draw:
        """Find the batch's rows in the source, and draw how each is changed."""
        train, mixup, size = self.train, self.settings.mixup, len(draw["rows"])
        rng = generator(self.settings.seed, "augment", step)
        draw["rows"] = train.index[draw["rows"]]
        if self.jitter:
            draw["ys"], draw["xs"] = self.jitter.draw(size, rng)
        elif train.mirrored:
            draw["rows"] = draw["rows"] + len(train.source) // 2 * rng.integers(2, size=size)
        if mixup:
            draw["mix"] = rng.beta(mixup, mixup, (size, 1)).astype(np.float32)
        return draw


def _blended(x: Array, share: Array) -> Array:
    """Each row with a `share` of its neighbour."""
    return x + share * (namespace(x).roll(x, 1, axis=0) - x)
