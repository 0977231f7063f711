"""The fitted steps between raw rows and a classifier, as one function."""

import math
from dataclasses import dataclass

import numpy as np

from shoal.features.base import ImageFeatures, image_shape
from shoal.features.scaling import Projection


@dataclass(frozen=True)
class Extractor:
    shape: tuple[int, ...]  # of a raw row
    features: tuple[ImageFeatures, ...]  # side by side; none leaves the pixels
    projection: Projection | None

    @property
    def widest(self) -> int:
        """The number of features before the projection."""
        return sum(kind.width for kind in self.features) or math.prod(self.shape)

    @property
    def width(self) -> int:
        return self.projection.matrix.shape[1] if self.projection else self.widest

    def __call__(self, X: np.ndarray, mirrored: bool = False) -> np.ndarray:
        """(N, D) -> (N, width) or, with the mirror images' rows after them, (2N, width)."""
        if self.features or mirrored:
            X = self._described(X.reshape(len(X), *image_shape(self.shape)), mirrored)
        return self.projection(X) if self.projection else X

    def _described(self, images: np.ndarray, mirrored: bool) -> np.ndarray:
        if not self.features:
            return np.concatenate([images, images[:, :, ::-1]]).reshape(2 * len(images), -1)
        out, start = np.empty(((1 + mirrored) * len(images), self.widest), np.float32), 0
        for kind in self.features:
            kind.fill(images, out[:, start : start + kind.width])
            start += kind.width
        return out
