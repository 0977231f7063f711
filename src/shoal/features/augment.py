"""Random flips, shifts and crops, drawn for each batch."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shoal.compute.arrays import Array, on_host
from shoal.compute.divide import divide
from shoal.compute.gather import gather_pixels
from shoal.features.base import ImageStep
from shoal.features.scaling import ByteProjection, Projection
from shoal.inputs.arrays import working_type

THREAD_IMAGES = 32  # the fewest that repay waking a thread


@dataclass(frozen=True)
class Jitter:
    """Samples each image along its own rows and columns, then takes its features.

    Each side is cut to between 1 − `crop` and all of its length and stretched back, then moved by
    up to `shift` pixels, with the edge repeated.
    """

    features: ImageStep
    projection: Projection | ByteProjection | None  # of a PCA after the features
    flip: bool
    shift: int
    crop: float = 0.0

    @property
    def width(self) -> int:
        return self.projection.width if self.projection else self.features.width

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The row (count, H) and the column (count, W) that each output pixel comes from."""

        def sources(side: int) -> np.ndarray:
            kept = 1 - self.crop * rng.random((count, 1))
            start = side * (1 - kept) * rng.random((count, 1))
            start += rng.integers(-self.shift, self.shift + 1, (count, 1))
            return np.clip(start + kept * (np.arange(side) + 0.5), 0, side - 1).astype(np.int32)

        ys, xs = map(sources, self.features.shape[:2])
        return ys, np.where(rng.random((count, 1)) < 0.5, xs[:, ::-1], xs) if self.flip else xs

    def __call__(self, X: Array, rows: Array, ys: Array, xs: Array) -> Array:
        images = X.reshape(len(X), *self.features.shape)

        def features(part: slice) -> Array:
            moved = gather_pixels(images, rows[part], ys[part], xs[part])
            return self.unmoved(moved.reshape(len(moved), -1))

        if not on_host(X) or self.features.runs_alone:
            return features(slice(None))
        return np.vstack(divide(features, len(rows), len(rows) // THREAD_IMAGES))

    def unmoved(self, x: Array) -> Array:
        """The features of some images (N, D) as they are."""
        if self.features.kinds:
            x = self.features(np.asarray(x, working_type(x.dtype)))
        return self.projection(x) if self.projection else x

    def on(self, device: str) -> Self:
        if not isinstance(self.projection, Projection):
            return self
        return replace(self, projection=self.projection.on(device))
