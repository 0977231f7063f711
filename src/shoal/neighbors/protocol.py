"""What a bound is. Any valid one gives the same answer."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from shoal.neighbors.matrix import Matrix


class Bound(Protocol):
    """`between`'s values plus the queries' offsets never exceed `unit` times the true distances."""

    unit: float
    tile_rows: int
    tile_queries: int

    def of_queries(self, queries: np.ndarray) -> tuple[Any, np.ndarray]:
        """What `between` needs of some queries, and their offsets."""

    def of_rows(self, tile: slice) -> Any:
        """What it needs of rows[tile]."""

    def between(self, queries: Any, rows: Any) -> np.ndarray:
        """A new float32 array (Q, N)."""


Build = Callable[[Matrix], Bound]
