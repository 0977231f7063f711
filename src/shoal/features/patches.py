"""Patch features, learnt without labels (after Coates, Lee and Ng, 2011)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shoal.checks import MisfitError
from shoal.compute.arrays import Array, to_numpy
from shoal.compute.blocks import row_blocks
from shoal.compute.compiled import kernel, kernel_without_allocation
from shoal.compute.devices import autocast, put
from shoal.compute.int8 import MOST_TERMS, SEVEN_BITS, SMALLEST_STEP, byte_product, bytes_are_faster
from shoal.compute.limits import single_threaded_blas
from shoal.data.rows import Rows
from shoal.features.base import Descriptor, cell_weights, contrast

PATCHES_PER_FILTER = 100  # sampled for learning
ROUNDS = 8  # of k-means
MOST_POSITIONS = 32  # along a side; in larger images, patches are spaced out
FLAT = 0.0025  # patch variance, relative to the data's, below which contrast is not raised
WHITENING_FLOOR = 0.1
THRESHOLD = 0.5


@dataclass(frozen=True, eq=False)
class FittedPatches(Descriptor):
    """What `Patches` computes."""

    size: int
    cells: int
    contrast: float
    filters: np.ndarray  # (size² · C, n_filters), with the whitening folded in
    device: str = "cpu"
    rounds: bool = False  # whether `uint8` images meet the filters in 8 bits; never saved

    @property
    def width(self) -> int:
        return patches_width(self.cells, self.filters.shape[1])

    @property
    def grid(self) -> tuple[int, int]:
        return self.cells, self.cells

    @property
    def runs_alone(self) -> bool:
        return self.device != "cpu"

    def rounded(self) -> Self:
        return replace(self, rounds=bytes_are_faster() and len(self.filters) <= MOST_TERMS)

    def describe(self, images: np.ndarray) -> np.ndarray:
        ys, xs = (patch_starts(side - self.size + 1) for side in images.shape[1:3])
        down, across = (cell_weights(len(p), self.cells) * (self.cells / len(p)) for p in (ys, xs))
        if self.device != "cpu":
            tensors = [put(array, self.device) for array in (images, ys, xs, down, across)]
            with autocast(self.device, enabled=False):
                return self._on_device(*tensors)
        cells, count = self.cells, 2 * self.filters.shape[1]
        out = np.empty((len(images), cells, cells, count), np.float32)
        sums = np.empty((cells + 1, len(xs), count), np.float32)
        for i, image in enumerate(images):  # one image's responses stay in the cache
            _rectified_sums(*self._responses(image, ys, xs), down, sums)
            np.matmul(across, sums[:cells], out=out[i])
        return np.sqrt(out, out=out).reshape(len(images), -1)

    def mirror(self, images: np.ndarray, features: np.ndarray) -> np.ndarray:
        """A mirror swaps left and right cells, and the filters of each pair."""
        axes = features.reshape(len(features), self.cells, self.cells, 2, 2, -1)
        return axes[:, :, ::-1, :, ::-1].reshape(features.shape)

    def _responses(
        self, image: np.ndarray, ys: np.ndarray, xs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Products (patches, K), and the factor of each patch and each filter that they lack."""
        if self.rounds and image.dtype == np.uint8:
            lines, channels = image.reshape(len(image), -1), image.shape[-1]
            shape, flat = (self.size, self.size * channels), FLAT * self.contrast**2
            patches, gains = _raw_patches(lines, ys, xs * channels, *shape, flat)
            codes, steps = self._codes
            return byte_product(patches, codes), gains, steps
        responses = _normalised(image[None], self.contrast, self.size, ys, xs) @ self.filters
        return responses, np.ones_like(responses[:, 0]), np.ones_like(responses[0])

    @cached_property
    def _codes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each filter in whole steps of its own that sum to 0, so that a patch's mean drops out.

        Rounding the running sums passes each weight's error on to the next in its channel.
        Neighbouring pixels are alike, so the errors mostly cancel.
        """
        centred = self.filters - self.filters.mean(axis=0, dtype=np.float64)
        steps = np.maximum(np.abs(centred).max(axis=0) / (SEVEN_BITS - 1), SMALLEST_STEP)
        order = np.arange(len(centred)).reshape(self.size**2, -1).T.ravel()
        running = np.rint(np.cumsum(centred[order] / steps, axis=0))
        codes = np.empty(centred.shape, np.int8)
        codes[order] = np.diff(running, axis=0, prepend=0)
        return codes, steps.astype(np.float32)

    def _on_device(
        self, images: Array, ys: Array, xs: Array, down: Array, across: Array
    ) -> np.ndarray:
        """What the compiled loops below do, in whole tensors."""
        import torch

        windows = (images / self.contrast).unfold(1, self.size, 1).unfold(2, self.size, 1)
        patches = windows[:, ys][:, :, xs].movedim(3, -1).flatten(3)
        variance, mean = torch.var_mean(patches, -1, correction=0, keepdim=True)
        responses = (patches - mean) / (variance + FLAT).sqrt() @ put(self.filters, self.device)
        active = (torch.cat([responses, -responses], -1) - THRESHOLD).clip(min=0)
        return to_numpy(torch.einsum("nyxk,iy,jx->nijk", active, down, across).sqrt().flatten(1))


def patches_width(cells: int, n_filters: int) -> int:
    return cells**2 * 2 * n_filters


def learn_patches(
    images: Rows, n_filters: int, size: int, cells: int, device: str, seed: int
) -> FittedPatches:
    shape = images.spec.image_shape
    if size > min(shape[:2]):
        raise MisfitError(f"size={size}, but the images have shape {shape}")
    deviation, rng = contrast(images), np.random.default_rng(seed)
    sample = _random_patches(images, size, PATCHES_PER_FILTER * n_filters, rng)
    corner = np.zeros(1, np.intp)
    x = _normalised(sample, deviation, size, corner, corner)
    flipped = np.arange(x.shape[1]).reshape(sample.shape[1:])[:, ::-1].ravel()
    with single_threaded_blas():
        covariance = x.T.astype(np.float64) @ x / len(x)
        variances, axes = np.linalg.eigh((covariance + covariance[flipped][:, flipped]) / 2)
        whiten = ((axes / np.sqrt(variances + WHITENING_FLOOR)) @ axes.T).astype(np.float32)
        filters = whiten @ _patterns(x @ whiten, n_filters // 2, flipped, rng).T
    return FittedPatches(size, cells, deviation, np.hstack([filters, filters[flipped]]), device)


def _random_patches(images: Rows, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, size, size, C)"""
    height, width, channels = shape = images.spec.image_shape
    places = (len(images), height - size + 1, width - size + 1)
    numbers, ys, xs = rng.integers(places, size=(count, 3)).T
    wanted, position = np.unique(numbers, return_inverse=True)
    patches = np.empty((count, size, size, channels), images.dtype)
    for part in row_blocks(len(wanted), images.shape[1]):
        some = images[wanted[part]].reshape(-1, *shape)
        windows = sliding_window_view(some, (size, size), axis=(1, 2))
        here = (part.start <= position) & (position < part.stop)
        found = windows[position[here] - part.start, ys[here], xs[here]]
        patches[here] = np.moveaxis(found, 1, -1)
    return patches


def _normalised(
    images: np.ndarray, deviation: float, size: int, ys: np.ndarray, xs: np.ndarray
) -> np.ndarray:
    lines = np.multiply(images, 1 / deviation, dtype=np.float32).reshape(*images.shape[:2], -1)
    channels = images.shape[-1]
    return _patches(lines, ys, xs * channels, size, size * channels)


def patch_starts(count: int) -> np.ndarray:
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
def _raw_patches(
    lines: np.ndarray, ys: np.ndarray, xs: np.ndarray, height: int, width: int, flat: float
) -> tuple[np.ndarray, np.ndarray]:
    """Every patch of one image as a row of bytes, and 1 / its deviation."""
    size = height * width
    out, gains = np.empty((len(ys) * len(xs), size), np.uint8), np.empty(len(ys) * len(xs), "f4")
    strip = np.empty(len(lines) * width, np.uint8)  # in which each patch is one run of bytes
    totals, squares = np.zeros(len(lines) + 1), np.zeros(len(lines) + 1)  # of the lines above
    for column in range(len(xs)):
        for y in range(len(lines)):
            source, target, total, square = lines[y, xs[column] :], strip[y * width :], 0, 0
            for j in range(width):
                target[j] = source[j]
                total += source[j]
                square += np.int64(source[j]) * source[j]
            totals[y + 1], squares[y + 1] = totals[y] + total, squares[y] + square
        for row, y in enumerate(ys):
            patch = row * len(xs) + column
            source, target = strip[y * width :], out[patch]
            for j in range(size):
                target[j] = source[j]
            mean = (totals[y + height] - totals[y]) / size
            variance = (squares[y + height] - squares[y]) / size - mean * mean
            gains[patch] = 1 / np.sqrt(variance + flat)
    return out, gains


@kernel_without_allocation
def _rectified_sums(
    responses: np.ndarray, gains: np.ndarray, steps: np.ndarray, down: np.ndarray, sums: np.ndarray
) -> None:
    """sums[cell, x] = Σ over y of down[cell, y] · max(±gain · step · response − THRESHOLD, 0)

    (Y · X, K) -> (cells + 1, X, 2K). A patch has a share in at most two neighbouring cells.
    """
    count, threshold, zero = responses.shape[1], np.float32(THRESHOLD), np.float32(0)
    width = sums.shape[1]
    for x in range(width):
        for cell in range(len(sums)):
            sums[cell, x] = 0
        cell = 0
        for y in range(down.shape[1]):
            while down[cell, y] == 0:
                cell += 1
            first = down[cell, y]
            second = down[cell + 1, y] if cell + 1 < len(down) else zero
            response, gain = responses[y * width + x], gains[y * width + x]
            above, below = sums[cell, x], sums[cell, x, count:]
            next_above, next_below = sums[cell + 1, x], sums[cell + 1, x, count:]
            for k in range(count):
                value = gain * steps[k] * np.float32(response[k])
                positive, negative = max(value - threshold, zero), max(-value - threshold, zero)
                above[k] += first * positive
                below[k] += first * negative
                next_above[k] += second * positive
                next_below[k] += second * negative
