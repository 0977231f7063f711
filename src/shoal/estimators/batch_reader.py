"""Turning training rows into batches: augmented, centred and scaled, on any device."""

import numpy as np

from shoal.compute.arrays import Array, namespace
from shoal.compute.devices import put
from shoal.compute.int8 import MOST_TERMS
from shoal.compute.randomness import generator, sample
from shoal.data.rows import Rows
from shoal.data.units import SHARED_UNITS_FROM
from shoal.estimators.net_settings import NetSettings
from shoal.estimators.preprocessing import Preprocessed, Shape
from shoal.estimators.weights import row_weights
from shoal.features.scaling import Scaler
from shoal.nn.batches import Batches, Draw
from shoal.nn.losses import one_hot
from shoal.nn.network import PIECE_ROWS

SCALING_ROWS = 4000  # from which scaling is learnt, where features exist only batch by batch


def can_stay_in_bytes(shape: Shape, settings: NetSettings) -> bool:
    """Whether a batch can go into the first layer's products as `ScaledBytes`."""
    scaling, sharing = settings.scaling, settings.sharing
    by_column = scaling == "standard" or (scaling == "auto" and shape.width < SHARED_UNITS_FROM)
    one_scale = shape.coded or not by_column
    unchanged = not settings.mixup and not (sharing and sharing.windows[0] > 1)
    terms = max(shape.width, settings.batch_size, PIECE_ROWS * settings.cells)
    return shape.dtype == np.uint8 and one_scale and unchanged and terms <= MOST_TERMS


class BatchReader:
    def __init__(self, data: Preprocessed, settings: NetSettings) -> None:
        self.train, self.jitter, self.settings = data.train, data.jitter, settings
        self.in_bytes = settings.precision == "int8" and can_stay_in_bytes(data.shape, settings)
        if self.jitter:
            some = self.sample(SCALING_ROWS)
            self.scaler = Scaler.fit(
                some.source, some.index, settings.scaling, cells=settings.cells
            )
        else:
            self.scaler = data.scaler(settings.scaling, settings.cells)
        self._placed: dict[int, tuple[Array, Scaler]] = {}
        if data.coding:
            codes = self.train.source
            self._placed[id(codes)] = data.coding.decoder.placed(codes, settings.device)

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

        def scaled(source: Array, rows: Array) -> Array:
            if self.in_bytes:
                return scaler.lazily(source, rows)
            return scaler.apply(source, rows, buffer)

        def read(draw: Draw) -> tuple[Array, Array]:
            if jitter:
                x = scaled(jitter(X, draw["rows"], draw["ys"], draw["xs"]), whole_batch)
            else:
                x = scaled(X, draw["rows"])
            if not settings.mixup:
                return x, draw["y"]
            targets = one_hot(draw["y"], a_row_of_scores)
            return _blended(x, draw["mix"]), _blended(targets, draw["mix"])

        size, weights = settings.batch_size, row_weights(train, settings.class_weight)
        return Batches(
            read, train.labels, size, settings.seed, augment=self._augment, weights=weights
        )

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
