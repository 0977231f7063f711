"""What a recipe depends on: the data's size and shape, and the run's options."""

import math
from dataclasses import dataclass, field

from shoal.data.dataset import Dataset
from shoal.data.units import is_table
from shoal.estimators import Pretrained
from shoal.inputs.spec import InputSpec

FULL_ROWS = 48_000  # the size for which the recipes are written
LARGE_SIDE = 16  # pixels; thumbnails, which are smaller, get small features and nets, and no shifts


@dataclass(frozen=True)
class Problem:
    """All that a recipe may know."""

    rows: int
    shape: tuple[int, ...]
    classes: int
    effort: str = "standard"
    seed: int = 0
    device: str = "cpu"
    pretrained: Pretrained = field(default_factory=Pretrained)
    is_table: bool = False  # whether its columns are in units of their own
    folds: int = 1
    score: str = "accuracy"

    @classmethod
    def of(cls, data: Dataset, effort: str = "standard", seed: int = 0) -> Problem:
        rows = data.rows["train"]
        return cls(
            len(rows), data.spec.shape, len(data.classes), effort, seed, is_table=is_table(rows)
        )

    @property
    def is_image(self) -> bool:
        return InputSpec(self.shape).is_image and self.side >= 4

    @property
    def is_thumbnail(self) -> bool:
        return self.is_image and self.side < LARGE_SIDE

    @property
    def side(self) -> int:
        return min(self.shape[:2])

    def epochs(self, full: int, batch: int) -> int:
        """More passes over a small set, which also needs a least number of steps."""
        scaled = full * min(math.sqrt(FULL_ROWS / self.rows), 1 if self.is_thumbnail else 3)
        return max(round(scaled), math.ceil(200 / max(self.rows // batch, 1)))

    def batch(self, full: int) -> int:
        multiple = self.rows // (1280 if self.rows > 20_000 else 5000)
        return min(full, 64 * max(multiple, 1))
