"""Colour features."""

import numpy as np

from shoal.checks import check_count
from shoal.features.base import ImageFeatures, contrast, pool
from shoal.features.hog import circular_votes

# Brightness, and the two axes of the colour wheel, which has red at 0° and green at 120°.
OPPONENTS = np.array([[1 / 3, 1, 0], [1 / 3, -0.5, 0.75**0.5], [1 / 3, -0.5, -(0.75**0.5)]], "f4")


class ColorHistogram(ImageFeatures):
    """A histogram of hues in `bins` bins, then the mean colour of `cells` x `cells` parts.

    Each pixel votes with its colourfulness, so grey ones have no say. A grey image has only the
    cells' mean brightness.
    """

    stored = ("contrast_",)

    def __init__(self, bins: int = 12, *, cells: int = 4) -> None:
        self.bins = bins
        self.cells = cells

    @property
    def width(self) -> int:
        coloured = self.input_shape_[2:] == (3,)
        return self.bins + 3 * self.cells**2 if coloured else self.cells**2

    def check_settings(self) -> None:
        check_count("bins", self.bins)
        check_count("cells", self.cells)

    def learn(self, images: np.ndarray) -> None:
        self.contrast_ = contrast(images)

    def describe(self, images: np.ndarray) -> np.ndarray:
        pixels = np.multiply(images, 1 / self.contrast_, dtype=np.float32)
        means = pool(pixels, self.cells)
        if images.shape[-1] == 1:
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
