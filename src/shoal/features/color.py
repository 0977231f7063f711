"""Colour features."""

from dataclasses import dataclass

import numpy as np

from shoal.features.base import Descriptor, pool
from shoal.features.hog import circular_votes

# Brightness, and the two axes of the colour wheel, which has red at 0° and green at 120°.
OPPONENTS = np.array([[1 / 3, 1, 0], [1 / 3, -0.5, 0.75**0.5], [1 / 3, -0.5, -(0.75**0.5)]], "f4")


@dataclass(frozen=True)
class FittedColors(Descriptor):
    """What `ColorHistogram` computes."""

    bins: int
    cells: int
    grey: bool
    contrast: float

    @property
    def width(self) -> int:
        return self.cells**2 if self.grey else self.bins + 3 * self.cells**2

    def describe(self, images: np.ndarray) -> np.ndarray:
        pixels = np.multiply(images, 1 / self.contrast, dtype=np.float32)
        means = pool(pixels, self.cells)
        if self.grey:
            return means.reshape(len(images), -1)
        a, b = OPPONENTS.T[1:] @ pixels.reshape(-1, 3).T
        votes = circular_votes(np.arctan2(b, a), np.sqrt(a * a + b * b), self.bins)
        hues = pool(votes.reshape(*images.shape[:3], -1), 1)[:, 0, 0]
        return np.hstack([np.sqrt(hues), (means @ OPPONENTS).reshape(len(images), -1)])

    def mirror(self, images: np.ndarray, features: np.ndarray) -> np.ndarray:
        order = np.arange(self.width)
        cells = order[-images.shape[-1] * self.cells**2 :].reshape(self.cells, self.cells, -1)
        cells[:] = cells[:, ::-1].copy()
        return features.take(order, axis=1)
