"""Holding the features of training rows as bytes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shoal.compute.compiled import kernel
from shoal.features.base import ImageStep
from shoal.features.scaling import Scaler, moments, over_cells

COARSEST_STEP = 1 / 8  # in typical deviations
HEADROOM = 1.25  # for the values that a sample lacks
SPARE_BELOW = 0.2  # the share of a column's spare codes; most features have a floor, but no ceiling


@dataclass(frozen=True, eq=False)
class CodedFeatures:
    """A step from images to `uint8` codes, such that scaler(features) ≈ (codes − zeros) · step.

    The classifier's scaling is applied before the rounding, so that one step does for all columns.
    """

    features: ImageStep
    scaler: Scaler
    zeros: np.ndarray  # (D,)
    step: float

    @classmethod
    def fit(cls, features: ImageStep, images: np.ndarray, scaling: str, cells: int = 1) -> Self:
        """Learn from a sample of images. As in `Scaler.fit`, so many `cells` are coded alike.

        A column with rare, large values is scaled down until it fits. It would otherwise be cut off
        in training and not in predictions, or else leave few levels to the other columns.
        """
        x = features(images)
        rows = np.arange(len(x))
        scaler = Scaler.fit(x, rows, scaling, cells=cells)
        low = over_cells(np.min, x.min(axis=0), cells)
        high = over_cells(np.max, x.max(axis=0), cells)
        reach = HEADROOM * np.maximum(high - low, np.median(high - low), dtype=np.float64)
        typical = np.sqrt(np.mean(moments(x, rows)[1] * scaler.scale**2))
        step = float(min(np.max(reach * scaler.scale) / 255, COARSEST_STEP * typical)) or 1.0
        scale = scaler.scale / np.maximum(reach * scaler.scale / (255 * step), 1)
        spare = 255 - (high - low) * scale / step
        zeros = SPARE_BELOW * spare + (scaler.mean - low) * scale / step
        return cls(features, Scaler(scaler.mean, scale), zeros, step)

    @property
    def width(self) -> int:
        return self.features.width

    @property
    def runs_alone(self) -> bool:
        return self.features.runs_alone

    @property
    def decoder(self) -> Scaler:
        """From codes to scaled features."""
        return Scaler(self.zeros, np.full(self.width, self.step))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        factors = self.scaler.mean, self.scaler.scale / self.step, self.zeros + 0.5
        return _codes(self.features(x), *np.array(factors, np.float32))


@kernel
def _codes(x: np.ndarray, mean: np.ndarray, gains: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """(x − mean) · gains + shifts, rounded down and kept within a byte."""
    out = np.empty(x.shape, np.uint8)
    for i in range(len(x)):
        source, target = x[i], out[i]
        for j in range(len(source)):
            level = (source[j] - mean[j]) * gains[j] + shifts[j]
            target[j] = np.int32(min(max(level, np.float32(0)), np.float32(255)))
    return out
