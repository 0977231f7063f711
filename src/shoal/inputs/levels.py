"""The scale of images' values, and how to tell another scale from a dark or a bright picture.

A model that learnt from 0 to 255 gives every image from 0 to 1 the same class, and nothing in its
scores shows it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

WHITES = (1, 255, 1023, 4095, 16383, 65535)
DIMMEST_BYTES = 16  # up to here, whole numbers are counts or levels of their own, not 8-bit grey
MANY = 16  # images; so many are not all nearly black, or all bright, by chance


@dataclass(frozen=True)
class Levels:
    """The least and the greatest value in a sample of rows, and whether all are whole numbers."""

    low: float
    high: float
    whole: bool

    @classmethod
    def of(cls, sample: np.ndarray) -> Self:
        with np.errstate(invalid="ignore"):  # a NaN is refused later, by its row
            whole = sample.dtype.kind != "f" or bool(np.all(sample == np.rint(sample)))
            return cls(float(sample.min()), float(sample.max()), whole)

    @property
    def reach(self) -> float:
        return max(self.high, -self.low)

    @property
    def white(self) -> float | None:
        """The usual value of white for such images, if they have one."""
        return None if 1 < self.high <= DIMMEST_BYTES else least_white(self.low, self.high)

    @property
    def look_like_pixels(self) -> bool:
        """For flat rows, which may be anything."""
        return self.low == 0 and (self.high == 1 or (self.whole and 127 < self.high <= 255))

    def __str__(self) -> str:
        return f"{self.low:,.5g} to {self.high:,.5g}"


def least_white(low: float, high: float) -> float | None:
    """The first of `WHITES` whose scale holds these values."""
    return next((float(white) for white in WHITES if low >= 0 and high <= white), None)


def on_another_scale(sample: np.ndarray, trained: Levels, ceiling: float, many: bool) -> bool:
    """Whether rows (N, D) cannot be pictures on the `trained` scale.

    No sound picture exceeds the `ceiling`. With `many`, the rows are enough to be typical.
    """
    given, reach = Levels.of(sample), trained.reach
    if not given.reach or not reach:
        return False
    sizes = np.abs(sample, dtype=np.float32)
    in_bytes = sample.dtype == np.uint8

    # One hot pixel says nothing, unless most rows have one.
    too_large = np.median(sizes.max(axis=1)) > ceiling or np.any(
        np.mean(sizes > ceiling, axis=1) > 0.5
    )
    too_small = _divided(sample, sizes, trained) or (
        many and not in_bytes and given.reach < reach / 200
    )
    if trained.high > 2 * 255:  # deep images
        fills_fewer_bits = any(0.9 * white <= given.high <= white < reach / 3 for white in WHITES)
        far_below = given.high < trained.low - 4 * (trained.high - trained.low)
        too_small = too_small or in_bytes or far_below or (many and fills_fewer_bits)
    if trained.low < -0.2 * reach:  # the training images were centred
        raw = in_bytes or many or (given.whole and not trained.whole and given.low < given.high)
        moved = given.low >= 0 and raw
    else:  # noise makes a few values negative, and centring makes half of them so
        below = sizes.sum(where=sample < 0, dtype=np.float64)
        share_below = float(below / sizes.sum(dtype=np.float64))
        depth = (min(trained.low, 0) - given.low) / reach
        moved = (depth > 0.02 and share_below > 0.4) or (depth > 0.75 and share_below > 0.05)
    return bool(too_large or too_small or moved)


def _divided(sample: np.ndarray, sizes: np.ndarray, trained: Levels) -> bool:
    """A dark photo has small whole numbers. Small fractions come from a division."""
    if sample.dtype.kind != "f" or trained.reach < DIMMEST_BYTES / 2:
        return False
    reach, signed = sizes.max(axis=1), sample.min(axis=1) < 0
    tiny = (reach <= 1) | (signed & (reach < trained.reach / 50))
    divided = np.any(sample[tiny] != np.rint(sample[tiny]), axis=1).sum()
    # Among images that were never whole numbers, a faint one is no surprise.
    return bool(divided > (0 if trained.whole else len(sample) / 2))
