"""The last step of a predictor, which gives each class a score."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from shoal.checks import MisfitError
from shoal.compute.blocks import blocks
from shoal.data.rows import Rows
from shoal.neighbors.votes import Neighbors, vote
from shoal.nn.cells import Sharing
from shoal.nn.losses import softmax
from shoal.nn.network import Network
from shoal.nn.network_layers import Params

if TYPE_CHECKING:
    from shoal.neighbors.search import Index

BATCH_NEIGHBORS = 2**22  # held at a time
SCORE_KINDS = {"softmax": "probability", "svm": "margin"}


@dataclass(frozen=True, eq=False)
class FittedNet:
    """A network's scores. With only "W1" and "b1" among its `params`, it is linear."""

    params: dict[str, np.ndarray]
    activation: str
    loss: str
    history: dict[str, np.ndarray] = field(default_factory=dict)  # of its training
    temperature: float = 1.0  # divides the scores before they become probabilities
    sharing: Sharing | None = None

    runs_alone = False

    @property
    def width(self) -> int:
        """That of its widest layer, which decides how many rows to take at a time."""
        return max(array.shape[-1] for array in self.params.values())

    @property
    def score_kind(self) -> str:
        return SCORE_KINDS[self.loss]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        network = self._double if x.dtype == np.float64 else self._single
        with np.errstate(all="ignore"):  # some BLAS raise false flags
            return network.scores(x)[0]

    def reported(self, scores: np.ndarray) -> np.ndarray:
        """The scores as their `score_kind`."""
        if self.loss != "softmax":
            return scores
        return softmax(scores.astype(np.float64) / self.temperature)

    @cached_property
    def _single(self) -> Network:
        return self._stack_of_one(np.float32)

    @cached_property
    def _double(self) -> Network:
        return self._stack_of_one(np.float64)

    def _stack_of_one(self, dtype: type) -> Network:
        params: Params = {
            name: np.asarray(array, dtype)[None] for name, array in self.params.items()
        }
        return Network(params, self.activation, sharing=self.sharing)


@dataclass(frozen=True, eq=False)
class FittedKNN:
    """Each class's share of the votes of the nearest labelled `rows`."""

    rows: Rows
    n_neighbors: int
    metric: str
    weights: str
    temperature: float
    device: str = "cpu"

    runs_alone = True
    score_kind = "vote share"

    @property
    def width(self) -> int:
        return len(self.rows.classes)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        index, parts = self.index(), blocks(len(x), BATCH_NEIGHBORS // self.n_neighbors)
        return np.vstack([self.votes(index.search(x[part], self.n_neighbors)) for part in parts])

    def reported(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def votes(self, found: Neighbors, columns: np.ndarray | None = None) -> np.ndarray:
        """From at least `n_neighbors` neighbours of each query.  (Q, C)

        With `columns`, the neighbours' `renumbered` labels, it has a column for each of those.
        """
        distances, indices = (array[:, : self.n_neighbors] for array in found)
        if columns is None:
            labels, width = self.rows.labels[indices], self.width
        else:
            labels, width = columns[:, : self.n_neighbors], columns.shape[1]
        counts = 1.0 if self.rows.weights is None else self.rows.weights[indices]
        return vote(distances, labels, width, self.weights, self.temperature, counts)

    def index(self) -> Index:
        """An index remembers things about its rows, so it is kept only if they cannot change."""
        kept = self.rows.private or self.device != "cpu"
        return self._kept_index if kept else self._index_over(self.rows)

    @cached_property
    def _kept_index(self) -> Index:
        """A copy of a user's rows costs less than sending them to a device for each search."""
        return self._index_over(self.rows if self.rows.private else self.rows[:].copy())

    def _index_over(self, rows: Rows | np.ndarray) -> Index:
        from shoal.neighbors.search import Index

        return Index(rows, self.metric, self.device)


def check_neighbors(k: int, n_rows: int) -> None:
    if k > n_rows:
        raise MisfitError(
            f"n_neighbors={k}, but the training set has n_samples={n_rows}; use 1 to {n_rows}"
        )
