"""The course's functions of images with values from 0 to 255: features, and a grid to look at."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from shoal.checks import check_count
from shoal.features.hog import FittedHOG

LUMA = np.array([0.299, 0.587, 0.114])
ORIENTATIONS, CELL_PIXELS = 9, 8
CONTRAST = 64.0  # the deviation of a typical photo's pixels


def hog_feature(im: ArrayLike) -> np.ndarray:
    """9 directions of the brightness gradient in each cell.  (32, 32[, 3]) -> (144,)

    A cell has 8 x 8 pixels. An oblong image has as many cells along its longer side as along its
    shorter one.
    """
    image = _one_image(im)
    grey = image @ LUMA if image.shape[2] == 3 else image[..., 0]
    cells = max(min(grey.shape) // CELL_PIXELS, 1)
    bins = FittedHOG(cells, ORIENTATIONS, CONTRAST).describe(grey[None, :, :, None])
    # Each cell's last bins are those that count a gradient and its opposite as one direction.
    return bins.reshape(cells**2, -1)[:, -ORIENTATIONS:].ravel().astype(np.float64)


def color_histogram_hsv(im: ArrayLike, nbin: int = 10) -> np.ndarray:
    """The share of the pixels in each of `nbin` ranges of hue, from red.  (H, W, 3) -> (nbin,)"""
    from matplotlib.colors import rgb_to_hsv

    check_count("nbin", nbin)
    image = _one_image(im)
    if image.shape[2] != 3:
        raise ValueError("a grey image has no hues; give a colour image, (H, W, 3)")
    hues = rgb_to_hsv(_stretched(image))[..., 0]  # which stretching does not change
    return np.histogram(hues, nbin, (0, 1))[0] / hues.size


def extract_features(
    imgs: ArrayLike, feature_fns: Sequence[Callable[[np.ndarray], ArrayLike]], verbose: bool = False
) -> np.ndarray:
    """A row for each image, with the vectors of `feature_fns` side by side.  -> (N, F)"""
    images, rows = np.asarray(imgs), []
    for done, image in enumerate(images, 1):
        rows.append(np.concatenate([np.ravel(function(image)) for function in feature_fns]))
        if verbose and done % 1000 == 0:
            print(f"features of {done} / {len(images)} images")
    return np.array(rows, np.float64)


def visualize_grid(Xs: ArrayLike, ubound: float = 255.0, padding: int = 1) -> np.ndarray:
    """Images (N, H, W, C) as one square grid on black, each stretched to 0..ubound."""
    check_count("padding", padding, least=0)
    images = np.asarray(Xs, np.float64)
    if images.ndim != 4 or not images.size:
        raise ValueError(f"Xs has shape {images.shape}; give images as (N, H, W, C)")
    count, height, width, channels = images.shape
    side, down, across = math.ceil(math.sqrt(count)), height + padding, width + padding
    grid = np.zeros((side * down - padding, side * across - padding, channels))
    for i, image in enumerate(images):
        top, left = i // side * down, i % side * across
        grid[top : top + height, left : left + width] = ubound * _stretched(image)
    return grid


def _one_image(im: ArrayLike) -> np.ndarray:
    image = np.asarray(im, np.float64)
    if image.ndim != 2 and image.shape[2:] not in ((1,), (3,)):
        raise ValueError(
            f"im has shape {image.shape}; give one image as (H, W) or (H, W, 3), "
            "as load_CIFAR10 has them"
        )
    if not np.isfinite(image).all():
        raise ValueError("im holds NaN or infinity; give pixels from 0 to 255")
    return np.atleast_3d(image)


def _stretched(image: np.ndarray) -> np.ndarray:
    """To 0..1. An image of one value becomes 0."""
    return (image - image.min()) / (np.ptp(image) or 1)
