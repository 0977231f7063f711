"""Which bound makes a search quickest."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from shoal.compute.int8 import MOST_TERMS, bytes_are_faster
from shoal.compute.limits import single_threaded_blas
from shoal.compute.randomness import sample
from shoal.compute.subspace import leading_axes
from shoal.neighbors.axes import AXES, AXES_ROWS, Axes
from shoal.neighbors.coded import CodedBound
from shoal.neighbors.euclidean import EuclideanBound
from shoal.neighbors.manhattan import ManhattanBound
from shoal.neighbors.matrix import Matrix
from shoal.neighbors.pooled import RUNS, PooledBound
from shoal.neighbors.protocol import Bound, Build

FEW_VALUES = 2**17  # so little is quicker to verify in full than to bound
PROBE_FROM, PROBE_QUERIES, PROBE_ROWS = 2**29, 16, 2048  # a probe pays from so many values
POOL_FROM = 256  # values in a row

# Costs, in multiplications of a float32 product. L1's are in differences of bytes.
BYTE_COST = 1 / 4  # of a multiplication of bytes
CODED_PAIR_COST = 12  # of turning an integer product into a bound
CODING_COST = 60  # of preparing a value for a product of bytes
VERIFY_COST = 5  # for each byte of a row that a bound lets by
DIRECT_COST, FLOAT64_COST = 2, 8  # of a value, where every row is verified in turn
SKETCH_COST, POOLING_COST = 40, 5  # of preparing a value for a product, and of adding it to a sum


class Candidate(NamedTuple):
    cost: float  # for each pair of a query and a row, before any is verified
    name: str
    build: Build | None


class Bounds:
    """The bounds on the distances to `rows`, each built when it first pays."""

    def __init__(self, rows: Matrix, metric: str) -> None:
        self.rows, self.metric = rows, metric
        self._built: dict[str, Bound] = {}

    def choose(self, queries: np.ndarray, k: int) -> Bound | None:
        """None for brute force. A looser bound than the full one pays for the rows it lets by."""
        width, work = self.rows.shape[1], len(queries) * self.rows.size
        if work < FEW_VALUES:
            return None
        quick = queries.dtype == self.rows.dtype != np.float64
        best = min(
            Candidate(width * (DIRECT_COST if quick else FLOAT64_COST), "none", None),
            Candidate(width * (1 + SKETCH_COST / len(queries)), "full", self._full),
        )
        probe, verifying = None, VERIFY_COST * width * self.rows.dtype.itemsize
        for candidate in sorted(self._candidates(queries)) if work > PROBE_FROM else ():
            if candidate.build and candidate.cost < 0.8 * best.cost:
                probe = probe or self._probe(queries, k)
                cost = candidate.cost + probe(candidate.build) * verifying
                if cost < best.cost:
                    best = candidate._replace(cost=cost)
        if best.build is None:
            return None
        if best.name not in self._built:
            self._built[best.name] = best.build(self.rows)
        return self._built[best.name]

    def _full(self, rows: Matrix, projected: bool = False) -> Bound:
        return ManhattanBound(rows) if self.metric == "l1" else self._euclidean(rows, projected)

    def _coded(self, rows: Matrix, projected: bool = False) -> Bound:
        return CodedBound(self._euclidean(rows, projected))

    def _euclidean(self, rows: Matrix, projected: bool = False) -> EuclideanBound:
        return EuclideanBound(rows, self.metric == "cosine", self._axes if projected else None)

    def _candidates(self, queries: np.ndarray) -> Iterator[Candidate]:
        """Every bound that suits the rows and these queries."""
        (n, width), q = self.rows.shape, len(queries)
        pixels = queries.dtype == self.rows.dtype == np.uint8
        coding = self.metric != "l1" and bytes_are_faster() and width <= MOST_TERMS

        def products(values: float, name: str, projected: bool = False) -> Iterator[Candidate]:
            """The two ways to bound vectors of so many values."""
            cost = values * (1 + SKETCH_COST / q)
            yield Candidate(cost, name, partial(self._full, projected=projected))
            if coding:
                cost = values * (BYTE_COST + CODING_COST * (1 / q + 1 / n)) + CODED_PAIR_COST
                yield Candidate(cost, f"{name}, coded", partial(self._coded, projected=projected))

        yield from products(width, "full")
        for run in RUNS if pixels and width >= POOL_FROM and self.metric != "cosine" else ():
            for cost, name, build in products(width / run, f"pooled by {run}"):
                assert build
                pooled = partial(PooledBound, metric=self.metric, run=run, build=build)
                yield Candidate(cost + width * POOLING_COST / q, name, pooled)
        if self.metric != "l1" and min(width, n / 4) >= 2 * AXES:
            each_row = BYTE_COST if coding and pixels and self.metric == "l2" else 1
            finding_axes = 10 * min(AXES_ROWS, n / 4)
            projecting = AXES * width * (each_row * (q + n) + finding_axes) / (q * n)
            for cost, name, build in products(AXES, "projected", projected=True):
                yield Candidate(cost + projecting, name, build)

    def _probe(self, queries: np.ndarray, k: int) -> Callable[[Build], float]:
        """Estimates, on a few queries and rows, the share that only the full bound excludes."""
        n, queries = len(self.rows), queries[:: len(queries) // PROBE_QUERIES + 1]
        rows = np.ascontiguousarray(self.rows[:: max(n // PROBE_ROWS, 8)])

        def values(build: Build) -> np.ndarray:
            bound = build(rows)
            with single_threaded_blas():
                side, offsets = bound.of_queries(queries)
                bounds = bound.between(side, bound.of_rows(slice(0, len(rows))))
            return (bounds + offsets[:, None]) / bound.unit

        full = values(self._full)
        kth = np.sort(full, axis=1)[:, (k - 1) * len(rows) // n, None]
        return lambda build: float(np.mean((values(build) <= kth) & (full > kth)))

    @cached_property
    def _axes(self) -> Axes:
        some = self.rows[sample(len(self.rows), min(AXES_ROWS, len(self.rows) // 4), seed=0)]
        centred = self._euclidean(self.rows).sketch(some).vectors
        return Axes(leading_axes(centred, AXES, iterations=2, seed=0))
