"""Images and weights, as tiles."""

from __future__ import annotations  # or `inspect.signature` needs the names that load late

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from shoal.compute.blocks import ceil_divide
from shoal.report.canvas import WIDTH, blank, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PIXELS = 96  # along a side of a tile
LINE = 0.17  # inches for a line of a title


def image_tiles(
    images: ArrayLike,
    titles: Sequence[Sequence[Any]] = (),
    columns: int = 5,
    span: tuple[float, float] | None = None,
) -> Figure:
    """Images (N, H, W[, C]) in a grid, each above the lines of its title.

    `span` has the values of black and white, by default the least and the greatest.
    """
    tiles = np.asarray(images, float)
    tiles = tiles.reshape(*tiles.shape[:3], -1)
    black, white = span or (tiles.min(), tiles.max())
    return _mosaic((tiles - black) / (white - black or 1), titles, columns)


def weight_tiles(
    weights: ArrayLike, shape: tuple[int, ...], titles: Sequence[Any] = (), columns: int = 5
) -> Figure:
    """Each column of `weights` (D, H) as an image of `shape`, with mid-grey for zero."""
    tiles = np.asarray(weights, float).T.reshape(-1, *shape[:2], int(np.prod(shape[2:])))
    reach = np.quantile(np.abs(tiles), 0.995, axis=(1, 2, 3), keepdims=True)
    tiles = np.clip(0.5 + 0.5 * tiles / np.where(reach > 0, reach, 1), 0, 1)
    return _mosaic(tiles, [[title] for title in titles], columns)


def class_samples(X: np.ndarray, y: np.ndarray, classes: Sequence[Any], count: int = 3) -> Figure:
    """The first `count` images of each of the first ten classes."""
    shown = np.unique(y)[:10]
    stacks = [X[np.resize(np.flatnonzero(y == label), count)] for label in shown]
    titles = [[classes[label]] for label in shown]
    return image_tiles([np.hstack(list(stack)) for stack in stacks], titles, columns=4)


def thinned(images: np.ndarray) -> np.ndarray:
    """Only the pixels that a tile shows.  (N, H, W, ...) -> (N, h, w, ...)"""
    every = ceil_divide(min(images.shape[1:3]), MOST_PIXELS)
    return images[:, ::every, ::every]


def _mosaic(tiles: np.ndarray, titles: Sequence[Sequence[Any]], columns: int) -> Figure:
    """One image for all the tiles, which is far quicker to draw than a plot for each."""
    grow = max(32 // min(tiles.shape[1:3]), 1)
    tiles = thinned(tiles)[..., : 3 if tiles.shape[3] >= 3 else 1]
    tiles = tiles.repeat(grow, axis=1).repeat(grow, axis=2)
    count, height, width, _ = tiles.shape
    across = width + max(width // 16, 1)
    inch = columns * across / WIDTH
    down = height + across - width + round(max(map(len, titles), default=0) * LINE * inch)
    sheet = np.ones((ceil_divide(count, columns) * down, columns * across, 3))
    figure = blank(len(sheet) / inch)
    axes = figure.add_axes((0, 0, 1, 1))
    for i, tile in enumerate(tiles):
        top, left = i // columns * down, i % columns * across
        sheet[top : top + height, left : left + width] = tile
        if titles:
            text = "\n".join(plain(line, 65 // columns) for line in titles[i])
            axes.text(left + width / 2, top + height, text, ha="center", va="top", fontsize=9)
    axes.imshow(sheet, interpolation="none")
    axes.set_axis_off()
    return figure
