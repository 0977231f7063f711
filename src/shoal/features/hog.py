"""Histograms of oriented gradients."""

from dataclasses import dataclass

import numpy as np

from shoal.compute.compiled import kernel
from shoal.features.base import Descriptor, pool


@dataclass(frozen=True)
class FittedHOG(Descriptor):
    """What `HOG` computes."""

    cells: int
    orientations: int
    contrast: float

    @property
    def width(self) -> int:
        return hog_width(self.cells, self.orientations)

    @property
    def grid(self) -> tuple[int, int]:
        return self.cells, self.cells

    def describe(self, images: np.ndarray) -> np.ndarray:
        half = self.orientations
        dy, dx = _strongest_gradients(images, 1 / self.contrast)
        votes = circular_votes(np.arctan2(dy, dx), np.sqrt(dy * dy + dx * dx), 2 * half)
        signed = pool(votes, self.cells)
        unsigned = signed[..., :half] + signed[..., half:]
        around = _neighbours(self.cells)
        energy = around @ np.sum(unsigned**2, axis=-1) @ around.T
        # The constant keeps noise in flat regions from being raised to full strength.
        histograms = np.concatenate([signed, unsigned], axis=-1) / np.sqrt(energy + 1e-3)[..., None]
        return np.sqrt(histograms).reshape(len(images), -1)

    def mirror(self, images: np.ndarray, features: np.ndarray) -> np.ndarray:
        """A mirror swaps left and right cells, and turns the angle θ into 180° − θ."""
        half = self.orientations
        signed = (half - np.arange(2 * half)) % (2 * half)
        unsigned = (half - np.arange(half)) % half
        bins = np.concatenate([signed, 2 * half + unsigned])
        order = np.arange(self.width).reshape(self.cells, self.cells, -1)[:, ::-1, bins]
        return features.take(order.ravel(), axis=1)


def hog_width(cells: int, orientations: int) -> int:
    return cells**2 * 3 * orientations


def _neighbours(cells: int) -> np.ndarray:
    """The weights that average each cell with the two beside it; an edge cell counts twice."""
    weights = sum(np.eye(cells, k=offset, dtype=np.float32) for offset in (-1, 0, 1))
    return (weights + np.diag(3 - np.sum(weights, axis=1))) / 3


@kernel
def _strongest_gradients(images: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Centred differences down and across, in the channel where they are largest.  (N, H, W)"""
    n, height, width, channels = images.shape
    down = np.empty((n, height, width), np.float32)
    across = np.empty_like(down)
    for i in range(n):
        for y in range(height):
            above, below = images[i, max(y - 1, 0)], images[i, min(y + 1, height - 1)]
            line = images[i, y]
            for x in range(width):
                left, right = max(x - 1, 0), min(x + 1, width - 1)
                best = best_dy = best_dx = 0.0
                for c in range(channels):
                    dy = np.float64(below[x, c]) - np.float64(above[x, c])
                    dx = np.float64(line[right, c]) - np.float64(line[left, c])
                    if dy * dy + dx * dx > best:
                        best, best_dy, best_dx = dy * dy + dx * dx, dy, dx
                down[i, y, x], across[i, y, x] = best_dy * scale, best_dx * scale
    return down, across


@kernel
def circular_votes(angles: np.ndarray, weights: np.ndarray, bins: int) -> np.ndarray:
    """Share each weight between the two bins around its angle, −π to π.  (...) -> (..., bins)"""
    votes = np.zeros((angles.size, bins), np.float32)
    flat_angles, flat_weights = angles.ravel(), weights.ravel()
    for i in range(angles.size):
        position = flat_angles[i] * (bins / (2 * np.pi)) + (bins if flat_angles[i] < 0 else 0)
        lower = min(int(position), bins - 1)
        votes[i, lower] += flat_weights[i] * (1 - (position - lower))
        votes[i, lower + 1 if lower + 1 < bins else 0] += flat_weights[i] * (position - lower)
    return votes.reshape((*angles.shape, bins))
