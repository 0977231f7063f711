"""Exact search: bound every distance cheaply, then verify what the bound cannot exclude."""

from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from shoal.neighbors import distances
from shoal.neighbors.device import DeviceShortlist
from shoal.neighbors.euclidean import AXES, EuclideanBound
from shoal.neighbors.manhattan import ManhattanBound
from shoal.neighbors.tree import MOST_WIDTH, TreeShortlist
from shoal.neighbors.verify import NOBODY, sort_heaps, verify, verify_listed
from shoal.threads import blocks, limit_threads, run_threads, thread_count

METRICS = {"l2": distances.L2, "l1": distances.L1, "cosine": distances.COSINE}
TILE_BOUNDS = 2**22  # bounds that a thread holds at a time
FEW_QUERIES, FEW_VALUES = 4, 2**17  # so little is quicker to verify in full than to bound


class Neighbors(NamedTuple):
    """Each query's k nearest rows, nearest first.  (Q, k), (Q, k)"""

    distances: np.ndarray
    indices: np.ndarray


class Bound(Protocol):
    """`fill`'s values plus `prepare`'s offsets never exceed `unit` times the true distances."""

    unit: float
    tile_rows: int

    def prepare(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def fill(self, sketch: np.ndarray, tile: slice, out: np.ndarray) -> None: ...


class Shortlist(Protocol):
    """Picks each query's likeliest rows, `spare` more than are wanted, for `batch` at once."""

    unit: float
    spare: int
    batch: int

    def lowest(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows (Q, count), and a floor (Q,) for `unit` times the distance to any other."""


class NoBound:
    """Excludes nothing, which makes the search brute force."""

    unit, tile_rows = 1.0, 4096

    def prepare(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return queries, np.full(len(queries), -np.inf)

    def fill(self, sketch: np.ndarray, tile: slice, out: np.ndarray) -> None:
        out[:] = 0


class Index:
    """Searches `rows` (N, D), which it does not copy. A bound is built when it first pays."""

    def __init__(self, rows: np.ndarray, metric: str, device: str = "cpu") -> None:
        self.rows, self.metric, self.device = rows, metric, device
        self._shortlists: dict[bool, Shortlist] = {}

    def search(self, queries: np.ndarray, k: int, bound: Bound | None = None) -> Neighbors:
        """What brute force would return, whichever bound is used; ties go to the lower index."""
        shape = len(queries), k
        found = Neighbors(np.full(shape, np.inf), np.full(shape, NOBODY))
        if not bound and (shortlist := self._shortlist(queries)):
            self._search_shortlists(queries, shortlist, found)
        else:
            self._search_tiles(queries, bound or self.choose_bound(queries, k), found)
        if self.metric == "l2":
            np.sqrt(found.distances, out=found.distances)
        return found

    def _shortlist(self, queries: np.ndarray) -> Shortlist | None:
        integers = queries.dtype == self.rows.dtype == np.uint8
        narrow = self.rows.shape[1] <= MOST_WIDTH and self.metric != "cosine"
        if integers not in self._shortlists and self.device != "cpu":
            self._shortlists[integers] = DeviceShortlist(
                self.rows, self.metric, self.device, integers
            )
        elif (
            integers not in self._shortlists and narrow and min(len(queries), len(self.rows)) > 1000
        ):
            self._shortlists[integers] = TreeShortlist(self.rows, self.metric)
        return self._shortlists.get(integers)

    def _search_shortlists(
        self, queries: np.ndarray, shortlist: Shortlist, found: Neighbors
    ) -> None:
        """Verify the listed rows. A query that the floor leaves in doubt is searched in full."""
        k = found.indices.shape[1]
        count, parts = (
            min(k + shortlist.spare, len(self.rows)),
            blocks(len(queries), shortlist.batch),
        )
        lists = [shortlist.lowest(queries[part], count) for part in parts]
        listed, floors = map(np.concatenate, zip(*lists, strict=True))

        def verify_block(block: slice) -> None:
            heaps = found.distances[block], found.indices[block]
            verify_listed(queries[block], self.rows, listed[block], METRICS[self.metric], *heaps)

        run_threads(verify_block, blocks(len(queries), -(-len(queries) // thread_count())))
        doubtful = np.flatnonzero(floors <= shortlist.unit * found.distances[:, -1])
        if len(doubtful) and count < len(self.rows):
            again = Neighbors(
                np.full((len(doubtful), k), np.inf), np.full((len(doubtful), k), NOBODY)
            )
            self._search_tiles(queries[doubtful], self.choose_bound(queries[doubtful], k), again)
            found.distances[doubtful], found.indices[doubtful] = again

    def _search_tiles(self, queries: np.ndarray, bound: Bound, found: Neighbors) -> None:
        k = found.indices.shape[1]
        # The first tile must fill the heaps.
        tiles = blocks(len(self.rows), max(bound.tile_rows, 8 * k))
        widest = max(tile.stop - tile.start for tile in tiles)

        def search_block(block: slice) -> None:
            heaps, some = (found.distances[block], found.indices[block]), queries[block]
            sketch, offsets = bound.prepare(some)
            buffer = np.empty(len(some) * widest, np.float32)
            for tile in tiles:
                rows = self.rows[tile]
                bounds = buffer[: len(some) * len(rows)].reshape(len(some), -1)
                bound.fill(sketch, tile, bounds)
                metric = METRICS[self.metric]
                verify(bounds, offsets, bound.unit, some, rows, tile.start, metric, *heaps)
            sort_heaps(*heaps)

        run_threads(search_block, self._query_blocks(len(queries), widest))

    def choose_bound(self, queries: np.ndarray, k: int) -> Bound:
        """The bound that should make this search quickest."""
        if len(queries) <= FEW_QUERIES or len(queries) * self.rows.size < FEW_VALUES:
            return NoBound()
        if self.metric == "l1":
            return self._manhattan
        # The costs of the two searches, in multiplications for each pair of a query and a row.
        (n, width), q = self.rows.shape, len(queries)
        projecting = AXES * (1 + width / q + width / n + 4 * width * min(2048, n / 4) / (q * n))
        if projecting < 0.45 * width:
            projected = self._projected
            with limit_threads(1):
                share = self._euclidean.share_visited(projected, queries, k)
            if projecting + share * 6 * self.rows.itemsize * width < 0.9 * width:
                _ = projected.sketches  # built here, on all threads
                return projected
        return self._euclidean

    def _query_blocks(self, count: int, tile_rows: int) -> list[slice]:
        """Blocks within the memory bound, and as many for each thread."""
        threads = thread_count() if count * self.rows.size > 2**22 else 1
        most = max(TILE_BOUNDS // max(tile_rows, self.rows.shape[1]), 1)
        rounds = -(-count // (most * threads))
        return blocks(count, -(-count // (rounds * threads)))

    @cached_property
    def _manhattan(self) -> ManhattanBound:
        return ManhattanBound(self.rows)

    @cached_property
    def _euclidean(self) -> EuclideanBound:
        return EuclideanBound(self.rows, cosine=self.metric == "cosine")

    @cached_property
    def _projected(self) -> EuclideanBound:
        return self._euclidean.projected()
