"""What a bound is, and which one makes a search quickest. Any of them gives the same answer."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import numpy as np

from shoal.compute.limits import single_threaded_blas
from shoal.lazy import lazy
from shoal.neighbors.euclidean import AXES, AXES_ROWS, EuclideanBound
from shoal.neighbors.manhattan import ManhattanBound
from shoal.neighbors.matrix import Matrix
from shoal.neighbors.pooled import RUNS, PooledBound

FEW_QUERIES, FEW_VALUES = 4, 2**17  # so little is quicker to verify in full than to bound
PROBE_FROM, PROBE_QUERIES, PROBE_ROWS = 2**29, 16, 2048  # a probe pays from so many values
POOL_FROM = 256  # values in a row
VERIFY_COST = {"l1": 3, "l2": 4, "cosine": 6}  # for each byte, where a full bound takes 1 a value


class Bound(Protocol):
    """`fill`'s values plus `prepare`'s offsets never exceed `unit` times the true distances."""

    unit: float
    tile_rows: int

    def prepare(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def fill(self, sketch: np.ndarray, tile: slice, out: np.ndarray) -> None: ...


Build = Callable[[Matrix], Bound]


class NoBound:
    """Excludes nothing, which makes the search brute force."""

    unit, tile_rows = 1.0, 4096

    def prepare(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return queries, np.full(len(queries), -np.inf)

    def fill(self, sketch: np.ndarray, tile: slice, out: np.ndarray) -> None:
        out[:] = 0


class Bounds:
    """The bounds on the distances to `rows`, each built when it first pays."""

    def __init__(self, rows: Matrix, metric: str) -> None:
        self.rows, self.metric = rows, metric
        self._built: dict[str, Bound] = {}

    def choose(self, queries: np.ndarray, k: int) -> Bound:
        """Costs are relative to the full bound's. A looser one pays for the rows it lets by."""
        work = len(queries) * self.rows.size
        if len(queries) <= FEW_QUERIES or work < FEW_VALUES:
            return NoBound()
        build: Build = self._full
        least, name, probe = 0.9, "full", None
        for cost, its_name, its_build in sorted(self._loose(queries)) if work > PROBE_FROM else ():
            if cost < least / 2:
                probe = probe or self._probe(queries, k)
                cost += probe(its_build) * VERIFY_COST[self.metric] * self.rows.dtype.itemsize
                if cost < least:
                    least, name, build = cost, its_name, its_build
        if name not in self._built:
            self._built[name] = build(self.rows)
        return self._built[name]

    def _full(self, rows: Matrix) -> Bound:
        if self.metric == "l1":
            return ManhattanBound(rows)
        return EuclideanBound(rows, self.metric == "cosine")

    def _loose(self, queries: np.ndarray) -> Iterator[tuple[float, str, Build]]:
        """The cost and name of each cheaper bound, and how to build it on some rows."""
        (n, width), q, metric = self.rows.shape, len(queries), self.metric
        if metric != "l1":
            finding_axes = 4 * min(AXES_ROWS, n / 4) / (q * n)
            cost = AXES * (1 / width + 1 / q + 1 / n + finding_axes)
            yield cost, "projected", lambda X: EuclideanBound(X, metric == "cosine", self._axes)
        pixels = queries.dtype == self.rows.dtype == np.uint8 and width >= POOL_FROM
        for run in RUNS if pixels and metric != "cosine" else ():
            yield 1 / run, f"pooled by {run}", partial(PooledBound, metric=metric, run=run)

    def _probe(self, queries: np.ndarray, k: int) -> Callable[[Build], float]:
        """Estimates, on a few queries and rows, the share of rows that a bound fails to exclude."""
        n, queries = len(self.rows), queries[:: len(queries) // PROBE_QUERIES + 1]
        rows = np.ascontiguousarray(self.rows[:: max(n // PROBE_ROWS, 8)])

        def values(build: Build) -> np.ndarray:
            bound, out = build(rows), np.empty((len(queries), len(rows)), np.float32)
            with single_threaded_blas():
                sketch, offsets = bound.prepare(queries)
                bound.fill(sketch, slice(0, len(rows)), out)
            return (out + offsets[:, None]) / bound.unit

        kth = np.sort(values(self._full), axis=1)[:, (k - 1) * len(rows) // n, None]
        return lambda build: float(np.mean(values(build) <= kth))

    @lazy
    def _axes(self) -> np.ndarray:
        return EuclideanBound(self.rows, self.metric == "cosine").leading_axes()
