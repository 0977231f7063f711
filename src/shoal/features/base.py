"""What the image features have in common."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from shoal.compute.blocks import blocks
from shoal.compute.threads import map_threads
from shoal.inputs.arrays import as_rows

BLOCK_PIXELS = 2**16  # that a thread describes at a time


def image_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """(H, W, C) for rows of `shape`, which must be grey or colour images."""
    match shape:
        case (height, width) | (height, width, 1):
            return height, width, 1
        case (height, width, 3):
            return height, width, 3
    raise ValueError(
        f"image features, flips and shifts need images (N, H, W) or (N, H, W, 3), "
        f"but each row has shape {shape}"
    )


class ImageFeatures(TransformerMixin, BaseEstimator, ABC):
    """Turns images into float32 rows, on all threads and a few images at a time."""

    stored: ClassVar[tuple[str, ...]]  # the fitted attributes that go into a model file

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        self.check_settings()
        rows = as_rows(self, X, fitting=True)
        self.learn(rows.reshape(len(rows), *image_shape(self.input_shape_)))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """(N, H, W, C) -> (N, width)"""
        check_is_fitted(self)
        rows = as_rows(self, X)
        out = np.empty((len(rows), self.width), np.float32)
        self.fill(rows.reshape(len(rows), *image_shape(self.input_shape_)), out)
        return out

    def fill(self, images: np.ndarray, out: np.ndarray) -> None:
        """Write the images' features and, if `out` has twice the rows, their mirror images'."""

        def fill_block(block: slice) -> None:
            out[block] = features = self.describe(images[block])
            if len(out) > len(images):
                out[len(images) :][block] = self.mirror(images[block], features)

        parts = blocks(len(images), BLOCK_PIXELS // images[0, ..., 0].size)
        map_threads(fill_block, parts, None if getattr(self, "device", "cpu") == "cpu" else 1)

    def mirror(self, images: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The features of the mirror images."""
        return self.describe(np.ascontiguousarray(images[:, :, ::-1]))

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @abstractmethod
    def check_settings(self) -> None: ...

    @abstractmethod
    def learn(self, images: np.ndarray) -> None:
        """Set the fitted attributes from the training images."""

    @abstractmethod
    def describe(self, images: np.ndarray) -> np.ndarray:
        """The features of a few images, on one thread."""

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags


def contrast(images: np.ndarray) -> float:
    """The pixels' typical deviation, which lets features ignore whether white is 1 or 255."""
    return float(images[:: len(images) // 256 + 1].std(dtype=np.float64)) or 1.0


def cell_weights(length: int, cells: int) -> np.ndarray:
    """Each position's share in each cell, linear between cell centres.  (cells, length)"""
    position = np.clip((np.arange(length) + 0.5) * cells / length - 0.5, 0, cells - 1)
    return np.maximum(1 - np.abs(position - np.arange(cells)[:, None]), 0).astype(np.float32)


def pool(maps: np.ndarray, cells: int) -> np.ndarray:
    """The mean of each map around each cell.  (N, H, W, K) -> (N, cells, cells, K)"""
    n, height, width, count = maps.shape
    down, across = (cell_weights(length, cells) * (cells / length) for length in (height, width))
    return across @ (down @ maps.reshape(n, height, -1)).reshape(n, cells, width, count)
