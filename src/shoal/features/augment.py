"""Random flips and shifts, drawn for each batch."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shoal.features.base import image_shape
from shoal.features.extractor import Extractor
from shoal.nn.backend import gather_pixels
from shoal.threads import divide

THREAD_IMAGES = 32  # the fewest that repay waking a thread


@dataclass(frozen=True)
class Jitter:
    """Moves images by up to `shift` pixels, repeating the edge, then takes their features."""

    extractor: Extractor
    flip: bool
    shift: int

    @property
    def width(self) -> int:
        return self.extractor.width

    def __call__(self, X: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The features of X[rows], each image moved and mirrored in its own way."""
        images = X.reshape(len(X), *image_shape(self.extractor.shape))
        ys, xs = (
            np.clip(
                np.arange(side) + rng.integers(-self.shift, self.shift + 1, (len(rows), 1)),
                0,
                side - 1,
            )
            for side in images.shape[1:3]
        )
        if self.flip:
            xs = np.where(rng.random((len(rows), 1)) < 0.5, xs[:, ::-1], xs)

        def features(part: slice) -> np.ndarray:
            moved = gather_pixels(images, rows[part], ys[part], xs[part])
            return self.extractor(moved.reshape(len(moved), -1))

        return np.vstack(divide(features, len(rows), len(rows) // THREAD_IMAGES))

    def narrowed(self, width: int | None) -> Self:
        """With only the first `width` axes of its projection."""
        if not (projection := self.extractor.projection):
            return self
        projection = replace(projection, matrix=projection.matrix[:, :width])
        return replace(self, extractor=replace(self.extractor, projection=projection))
