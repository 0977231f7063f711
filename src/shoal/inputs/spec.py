"""What one input is: whether a later one suits the model, and how photos are decoded."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from shoal.inputs.arrays import LARGEST, as_array, as_matrix, column_names, first_bad_row
from shoal.inputs.images import PhotoFormat
from shoal.inputs.levels import MANY, Levels, on_another_scale
from shoal.inputs.photos import Photos, as_photos

SAMPLE_ROWS = 256
PIXELS_FROM = 48  # values in a flat row that may be an image


@dataclass(frozen=True)
class InputSpec:
    """Made from the training rows alone, and kept in the model file."""

    shape: tuple[int, ...]  # (D,) for a vector, (H, W) or (H, W, C) for an image
    dtype: str = "float32"  # in which the training values came
    levels: Levels | None = None  # their range
    white: float | None = None  # the value that stands for white, if any is known to
    columns: tuple[str, ...] = ()  # a table's names for its features

    @classmethod
    def of(cls, sample: np.ndarray, columns: tuple[str, ...] = ()) -> Self:
        """From a sample (N, ...) of the training inputs."""
        levels = Levels.of(sample)
        white = levels.white if sample.ndim > 2 else None
        return cls(sample.shape[1:], sample.dtype.name, levels, white, columns)

    @classmethod
    def learn(cls, X: Any) -> tuple[Self, np.ndarray]:
        """The spec of a user's training inputs, and those as a checked matrix."""
        array = as_array(X)
        matrix = _finite(as_matrix(array))
        return cls.of(array[sample_of(len(array))], column_names(X)), matrix

    def accept(self, X: Any) -> np.ndarray | Photos:
        """Later inputs: a checked matrix (N, D), or photos that decode to match."""
        if (photos := as_photos(X)) is not None:
            return Photos(photos, self.photo_format)
        self._check_columns(column_names(X))
        array = as_array(X)
        self.check_shape(array.shape[1:])
        matrix = _finite(as_matrix(array))
        self.check_scale(matrix[sample_of(len(matrix))])
        return matrix

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def is_image(self) -> bool:
        return len(self.shape) in (2, 3) and self.shape[2:] in ((), (1,), (3,))

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """(H, W, C)"""
        if not self.is_image:
            raise ValueError(
                f"image features, flips and shifts need images (N, H, W) or (N, H, W, 3), "
                f"but each row has shape {self.shape}"
            )
        return self.shape[0], self.shape[1], math.prod(self.shape[2:])

    @property
    def photo_format(self) -> PhotoFormat:
        """How photos are decoded for a model of these inputs."""
        in_bytes = self.dtype == "uint8"
        if not self.is_image or (in_bytes and self.white is None):
            values = f" with values from {self.levels}" if self.levels else ""
            raise ValueError(
                f"this model was trained on rows of shape {self.shape}{values}, "
                "so it cannot take photos; give it rows like those"
            )
        height, width, channels = self.image_shape
        as_viewed = in_bytes and self.white == 255
        return PhotoFormat((height, width), channels == 1, not as_viewed, self.white)

    def takes_as_it_is(self, shape: tuple[int, ...]) -> bool:
        """False for images (H, W, C) that the commands resize, or make grey or colour, to match."""
        return not self.is_image or len(shape) != 3 or shape == self.image_shape

    def check_shape(self, shape: tuple[int, ...]) -> None:
        """Images may come flat. Channels-first ones have the right length, and are refused."""
        given, expected = ([size for size in s if size != 1] for s in (shape, self.shape))
        if len(given) > 1 and len(expected) > 1 and given != expected:
            hint = ""
            if shape == self.shape[1:]:
                hint = "; for one image, give X[None]"
            elif self.is_image and self.white and shape[-1] in (1, 3):
                hint = "; arrays are not resized, but paths and Pillow images are"
            raise ValueError(
                f"the images have shape {shape}, but those in training had {self.shape}{hint}"
            )
        if math.prod(shape) != self.width:
            raise ValueError(
                f"X has {math.prod(shape)} features, but shoal is expecting {self.width} features "
                f"as input, like the training rows of shape {self.shape}"
            )

    def check_scale(self, sample: np.ndarray, photos: bool = False) -> None:
        """Refuse images (N, D) on another scale. `photos` may all be dark, as at night."""
        levels, flat = self.levels, len(self.shape) == 1
        if levels is None or (flat and not (self.width >= PIXELS_FROM and levels.look_like_pixels)):
            return
        if sample.dtype == self.dtype == "uint8" and (self.white or levels.high) > 127:
            return
        ceiling = levels.reach * (64 if flat else 8)
        if self.white:  # photos of any brightness are on the scale of their format
            ceiling = 3 * self.white if photos else min(ceiling, 3 * self.white)
        many = len(sample) >= MANY and not (flat or photos)
        if on_another_scale(sample, levels, ceiling, many):
            raise ValueError(
                f"the images' values run from {Levels.of(sample)}, but those in training ran "
                f"from {levels}; scale them alike"
            )

    def _check_columns(self, given: tuple[str, ...]) -> None:
        """In the words that scikit-learn's contract asks for."""
        if self.columns and not given:
            message = "X does not have valid feature names, so its columns are taken in order"
            warnings.warn(message, UserWarning, stacklevel=2)
        if not (given and self.columns) or given == self.columns:
            return
        lines = ["The feature names should match those that were passed during fit."]
        differences = {
            "Feature names unseen at fit time:": set(given) - set(self.columns),
            "Feature names seen at fit time, yet now missing:": set(self.columns) - set(given),
        }
        for heading, names in differences.items():
            if names:
                lines += [heading, *(f"- {name}" for name in sorted(names)[:5])]
        if len(lines) == 1:
            lines.append("Feature names must be in the same order as they were in fit.")
        raise ValueError("\n".join(lines) + "\n")


def sample_of(count: int) -> slice:
    """Evenly spaced rows, enough to show what is typical of `count`."""
    return slice(None, None, count // SAMPLE_ROWS + 1)


def _finite(matrix: np.ndarray) -> np.ndarray:
    if (row := first_bad_row(matrix)) is not None:
        raise ValueError(
            f"row {row} of X contains NaN, infinity or a value beyond ±{LARGEST:.1e}; "
            "fill the value in or drop the row"
        )
    return np.asarray(matrix)
