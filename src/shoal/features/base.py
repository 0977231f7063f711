"""What the image features have in common, and the step that applies them."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shoal.compute.blocks import blocks
from shoal.compute.threads import map_threads
from shoal.data.rows import Rows
from shoal.inputs.spec import sample_of

BLOCK_PIXELS = 2**16  # that a thread describes at a time


class Descriptor(ABC):
    """One kind of image features, fitted."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of features."""

    @property
    def grid(self) -> tuple[int, int] | None:
        """The cells down and across, if the features are the same ones for each cell in turn."""
        return None

    @property
    def runs_alone(self) -> bool:
        """Whether it works through PyTorch, which must be called from one thread."""
        return False

    @property
    def fewest_images(self) -> int:
        """How many images it takes at a time, however large they are."""
        return 1

    def caching(self) -> Self:
        """For fitting: the same features, kept on disk if they are costly. Scoring keeps none."""
        return self

    def rounded(self) -> Self:
        """For training rows: nearly the same features, by 8-bit products if those are faster."""
        return self

    @abstractmethod
    def describe(self, images: np.ndarray) -> np.ndarray:
        """The features of a few images.  (N, H, W, C) -> (N, width)"""

    def mirror(self, images: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The features of the mirror images."""
        return self.describe(np.ascontiguousarray(images[:, :, ::-1]))


@dataclass(frozen=True, eq=False)
class ImageStep:
    """The features of each of `kinds` side by side or, with none, the pixels.

    With `mirror`, the N images' rows are followed by N more, for their mirror images.
    """

    shape: tuple[int, int, int]
    kinds: tuple[Descriptor, ...]
    mirror: bool = False

    @property
    def width(self) -> int:
        return sum(kind.width for kind in self.kinds) or math.prod(self.shape)

    @property
    def grid(self) -> tuple[int, int] | None:
        if not self.kinds:
            return self.shape[:2]
        return self.kinds[0].grid if len(self.kinds) == 1 else None

    @property
    def runs_alone(self) -> bool:
        return any(kind.runs_alone for kind in self.kinds)

    def caching(self) -> Self:
        return replace(self, kinds=tuple(kind.caching() for kind in self.kinds))

    def rounded(self) -> Self:
        return replace(self, kinds=tuple(kind.rounded() for kind in self.kinds))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        images = x.reshape(len(x), *self.shape)
        if not self.kinds:
            views = [images, images[:, :, ::-1]] if self.mirror else [images]
            return np.concatenate(views).reshape(-1, self.width)
        out = np.empty((2 if self.mirror else 1, len(images), self.width), np.float32)

        def fill(block: slice) -> None:
            start = 0
            for kind in self.kinds:
                columns, start = slice(start, start + kind.width), start + kind.width
                out[0, block, columns] = features = kind.describe(images[block])
                if self.mirror:
                    out[1, block, columns] = kind.mirror(images[block], features)

        size = BLOCK_PIXELS // math.prod(self.shape[:2])
        size = max(size, *(kind.fewest_images for kind in self.kinds))
        if self.runs_alone:
            map_threads(fill, blocks(len(images), max(size, 64)), most=1)
        else:
            map_threads(fill, blocks(len(images), size))
        return out.reshape(-1, self.width)


def contrast(images: Rows) -> float:
    """The pixels' typical deviation, which lets features ignore whether white is 1 or 255."""
    return float(images[sample_of(len(images))].std(dtype=np.float64)) or 1.0


def cell_weights(length: int, cells: int) -> np.ndarray:
    """Each position's share in each cell, linear between cell centres.  (cells, length)"""
    position = np.clip((np.arange(length) + 0.5) * cells / length - 0.5, 0, cells - 1)
    return np.maximum(1 - np.abs(position - np.arange(cells)[:, None]), 0).astype(np.float32)


def pool(maps: np.ndarray, cells: int) -> np.ndarray:
    """The mean of each map around each cell.  (N, H, W, K) -> (N, cells, cells, K)"""
    n, height, width, count = maps.shape
    down, across = (cell_weights(length, cells) * (cells / length) for length in (height, width))
    return across @ (down @ maps.reshape(n, height, -1)).reshape(n, cells, width, count)
