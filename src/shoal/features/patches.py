"""Patch features, learnt without labels (after Coates, Lee and Ng, 2011)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shoal.checks import check_count
from shoal.compute.arrays import Array, to_numpy
from shoal.compute.compiled import kernel
from shoal.compute.devices import check_device, put
from shoal.compute.limits import single_threaded_blas
from shoal.features.base import ImageFeatures, cell_weights, contrast

PATCHES_PER_FILTER = 100  # sampled for learning
ROUNDS = 8  # of k-means
MOST_POSITIONS = 32  # along a side; in larger images, patches are spaced out
FLAT = 0.0025  # patch variance, relative to the data's, below which contrast is not raised
WHITENING_FLOOR = 0.1
THRESHOLD = 0.5


class Patches(ImageFeatures):
    """How strongly each of `n_filters` small patterns occurs in `cells` x `cells` image parts.

    Patches of `size` x `size` pixels are normalised in contrast and whitened, and spherical k-means
    finds the patterns. Responses of either sign beyond a threshold are averaged over each cell,
    under a square root. Filters come in mirrored pairs, so a mirror image costs nothing more.
    """

    stored = ("contrast_", "filters_")

    def __init__(
        self,
        n_filters: int = 256,
        *,
        size: int = 6,
        cells: int = 3,
        device: str = "cpu",
        random_state: int = 0,
    ) -> None:
        self.n_filters = n_filters
        self.size = size
        self.cells = cells
        self.device = device
        self.random_state = random_state

    @property
    def width(self) -> int:
        return self.cells**2 * 2 * self.n_filters

    def check_settings(self) -> None:
        for name in ("n_filters", "size", "cells"):
            check_count(name, getattr(self, name))
        check_device(self.device)
        check_count("random_state", self.random_state, least=0)
        if self.n_filters % 2:
            raise ValueError(
                f"n_filters={self.n_filters}; they come in pairs, so use an even number"
            )

    def learn(self, images: np.ndarray) -> None:
        if self.size > min(images.shape[1:3]):
            raise ValueError(f"size={self.size}, but the images have shape {images.shape[1:]}")
        self.contrast_, rng = contrast(images), np.random.default_rng(self.random_state)
        windows = sliding_window_view(images, (self.size, self.size), axis=(1, 2))
        where = rng.integers(windows.shape[:3], size=(PATCHES_PER_FILTER * self.n_filters, 3))
        sample = np.moveaxis(windows[tuple(where.T)], 1, -1)
        corner = np.zeros(1, np.intp)
        x = self._normalised(np.ascontiguousarray(sample), corner, corner)
        flipped = np.arange(x.shape[1]).reshape(sample.shape[1:])[:, ::-1].ravel()
        with single_threaded_blas():
            covariance = x.T.astype(np.float64) @ x / len(x)
            variances, axes = np.linalg.eigh((covariance + covariance[flipped][:, flipped]) / 2)
            whiten = ((axes / np.sqrt(variances + WHITENING_FLOOR)) @ axes.T).astype(np.float32)
            filters = whiten @ _patterns(x @ whiten, self.n_filters // 2, flipped, rng).T
        self.filters_ = np.hstack([filters, filters[flipped]])  # whitening is folded in

    def describe(self, images: np.ndarray) -> np.ndarray:
        ys, xs = (_positions(side - self.size + 1) for side in images.shape[1:3])
        down, across = (cell_weights(len(p), self.cells) * (self.cells / len(p)) for p in (ys, xs))
        if self.device != "cpu":
            return self._on_device(*(put(a, self.device) for a in (images, ys, xs, down, across)))
        out = np.empty((len(images), self.cells, self.cells, 2 * self.n_filters), np.float32)
        for i in range(len(images)):  # one image's responses stay in the cache
            responses = self._normalised(images[i : i + 1], ys, xs) @ self.filters_
            out[i] = across @ _rectified_sums(responses.reshape(len(ys), len(xs), -1), down)
        return np.sqrt(out, out=out).reshape(len(images), -1)

    def mirror(self, images: np.ndarray, features: np.ndarray) -> np.ndarray:
        """A mirror swaps left and right cells, and the filters of each pair."""
        axes = features.reshape(len(features), self.cells, self.cells, 2, 2, -1)
        return axes[:, :, ::-1, :, ::-1].reshape(features.shape)

    def _on_device(
        self, images: Array, ys: Array, xs: Array, down: Array, across: Array
    ) -> np.ndarray:
        """What the compiled loops below do, in whole tensors."""
        import torch

        windows = (images / self.contrast_).unfold(1, self.size, 1).unfold(2, self.size, 1)
        patches = windows[:, ys][:, :, xs].movedim(3, -1).flatten(3)
        variance, mean = torch.var_mean(patches, -1, correction=0, keepdim=True)
        responses = (patches - mean) / (variance + FLAT).sqrt() @ put(self.filters_, self.device)
        active = (torch.cat([responses, -responses], -1) - THRESHOLD).clip(min=0)
        return to_numpy(torch.einsum("nyxk,iy,jx->nijk", active, down, across).sqrt().flatten(1))

    def _normalised(self, images: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
        lines = np.multiply(images, 1 / self.contrast_, dtype=np.float32)
        channels = images.shape[-1]
        lines = lines.reshape(*images.shape[:2], -1)
        return _patches(lines, ys, xs * channels, self.size, self.size * channels)


def _positions(count: int) -> np.ndarray:
    """Where patches start along one side, placed alike from both ends."""
    if count <= MOST_POSITIONS:
        return np.arange(count)
    half = np.rint(np.linspace(0, count - 1, MOST_POSITIONS)[: MOST_POSITIONS // 2]).astype(np.intp)
    return np.r_[half, count - 1 - half[::-1]]


def _patterns(
    x: np.ndarray, count: int, flipped: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Spherical k-means in which a pattern also stands for its negative and its mirror image."""
    patterns = rng.standard_normal((count, x.shape[1]), np.float32)
    for _ in range(ROUNDS):
        patterns /= np.linalg.norm(patterns, axis=1, keepdims=True)
        sums = _assigned_sums(x, x @ np.vstack([patterns, patterns[:, flipped]]).T)
        patterns += sums[:count] + sums[count:, flipped]  # one that wins nothing stays as it is
    return patterns / np.linalg.norm(patterns, axis=1, keepdims=True)


@kernel
def _assigned_sums(x: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """For each pattern, Σ response · patch over the patches that respond to it most."""
    sums = np.zeros((responses.shape[1], x.shape[1]), np.float32)
    for i in range(len(x)):
        best, most = 0, np.float32(0)
        for k in range(responses.shape[1]):
            if abs(responses[i, k]) > most:
                best, most = k, abs(responses[i, k])
        for j in range(x.shape[1]):
            sums[best, j] += responses[i, best] * x[i, j]
    return sums


@kernel
def _patches(
    lines: np.ndarray, ys: np.ndarray, xs: np.ndarray, height: int, width: int
) -> np.ndarray:
    """Every patch as a row, less its mean and divided by its deviation."""
    out, count = np.empty((len(lines) * len(ys) * len(xs), height * width), np.float32), 0
    for i in range(len(lines)):
        for y in ys:
            for x in xs:
                patch, total, square = out[count], np.float32(0), np.float32(0)
                for dy in range(height):
                    source, target = lines[i, y + dy, x:], patch[dy * width :]
                    for j in range(width):
                        target[j] = source[j]
                for j in range(len(patch)):
                    total += patch[j]
                mean = total / np.float32(len(patch))
                for j in range(len(patch)):
                    square += (patch[j] - mean) * (patch[j] - mean)
                gain = np.float32(1 / np.sqrt(square / len(patch) + FLAT))
                for j in range(len(patch)):
                    patch[j] = (patch[j] - mean) * gain
                count += 1
    return out


@kernel
def _rectified_sums(responses: np.ndarray, down: np.ndarray) -> np.ndarray:
    """Σ over y of down[cell, y] · max(±response − THRESHOLD, 0).  (Y, X, K) -> (cells, X, 2K)"""
    height, width, count = responses.shape
    sums = np.zeros((len(down), width, 2 * count), np.float32)
    threshold, zero = np.float32(THRESHOLD), np.float32(0)
    for x in range(width):
        for y in range(height):
            for cell in range(len(down)):
                weight, response = down[cell, y], responses[y, x]
                if weight > 0:
                    above, below = sums[cell, x, :count], sums[cell, x, count:]
                    for k in range(count):
                        above[k] += weight * max(response[k] - threshold, zero)
                        below[k] += weight * max(-response[k] - threshold, zero)
    return sums
