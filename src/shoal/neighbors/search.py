"""Exact search: bound every distance cheaply, then verify what the bound cannot exclude."""

from typing import Protocol

import numpy as np

from shoal.compute.blocks import blocks, ceil_divide
from shoal.compute.threads import map_threads, thread_count
from shoal.lazy import lazy
from shoal.neighbors import distances
from shoal.neighbors.bounds import PROBE_FROM, Bound, Bounds
from shoal.neighbors.copies import copies_are_common, earlier_copies
from shoal.neighbors.device import DeviceShortlist
from shoal.neighbors.matrix import Matrix, without_tiny_rows
from shoal.neighbors.tree import LEAST_ROWS, MOST_WIDTH, TreeShortlist
from shoal.neighbors.verify import NOBODY, sort_heaps, verify, verify_listed
from shoal.neighbors.votes import Neighbors

CODES = {"l2": distances.L2, "l1": distances.L1, "cosine": distances.COSINE}
TILE_BOUNDS = 2**22  # bounds that a thread holds at a time
THREADS_FROM = 2**25  # values compared; fewer do not repay starting threads


class Shortlist(Protocol):
    """Picks each query's likeliest rows, `spare` more than are wanted, for `batch` at once."""

    unit: float
    spare: int
    batch: int

    def lowest(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows (Q, count), and a floor (Q,) for `unit` times the distance to any other."""


class Index:
    """Searches `rows` (N, D), which it reads a tile at a time, and which must not change."""

    def __init__(self, rows: Matrix, metric: str, device: str = "cpu") -> None:
        if metric == "cosine":
            rows = without_tiny_rows(rows)
        self.rows, self.metric, self.device = rows, metric, device
        self.bounds = Bounds(rows, metric)
        self._shortlists: dict[bool, Shortlist] = {}

    def search(self, queries: np.ndarray, k: int, bound: Bound | None = None) -> Neighbors:
        """What brute force would return, whichever bound is used; ties go to the lower index."""
        if self.metric == "cosine":
            queries = without_tiny_rows(queries)[:]
        if bound:
            found = self._search_tiles(queries, k, bound)
        elif (kept := self._without_copies(queries, k)) is not None:
            found = Index(self.rows[kept], self.metric, self.device)._search(queries, k)
            found = found._replace(indices=kept[found.indices])
        else:
            found = self._search(queries, k)
        if self.metric == "l2":
            np.sqrt(found.distances, out=found.distances)
        return found

    def _without_copies(self, queries: np.ndarray, k: int) -> np.ndarray | None:
        """The rows that can be among k neighbours, if that leaves out most."""
        if len(queries) * self.rows.size < PROBE_FROM or self._earlier_copies is None:
            return None
        kept = np.flatnonzero(self._earlier_copies < k)
        return kept if len(kept) < len(self.rows) / 2 else None

    @lazy
    def _earlier_copies(self) -> np.ndarray | None:
        return earlier_copies(self.rows) if copies_are_common(self.rows) else None

    @lazy
    def _whole(self) -> np.ndarray:
        """A shortlist may name any row."""
        return self.rows[:]

    def _search(self, queries: np.ndarray, k: int) -> Neighbors:
        if shortlist := self._shortlist(queries):
            return self._search_shortlists(queries, k, shortlist)
        return self._search_tiles(queries, k, self.bounds.choose(queries, k))

    def _shortlist(self, queries: np.ndarray) -> Shortlist | None:
        rows, metric = self.rows, self.metric
        integers = queries.dtype == rows.dtype == np.uint8
        if integers not in self._shortlists:
            narrow = rows.shape[1] <= MOST_WIDTH and metric != "cosine"
            if self.device != "cpu":
                self._shortlists[integers] = DeviceShortlist(
                    self._whole, metric, self.device, integers
                )
            elif narrow and min(len(queries), len(rows)) > LEAST_ROWS:
                self._shortlists[integers] = TreeShortlist(self._whole, metric)
        return self._shortlists.get(integers)

    def _search_shortlists(self, queries: np.ndarray, k: int, shortlist: Shortlist) -> Neighbors:
        """Verify the listed rows. A query that the floor leaves in doubt is searched in full."""
        found, count = _empty_heaps(len(queries), k), min(k + shortlist.spare, len(self.rows))
        parts = blocks(len(queries), shortlist.batch)
        lists = [shortlist.lowest(queries[part], count) for part in parts]
        listed, floors = map(np.concatenate, zip(*lists, strict=True))

        def verify_block(block: slice) -> None:
            heaps = found.distances[block], found.indices[block]
            verify_listed(queries[block], self._whole, listed[block], CODES[self.metric], *heaps)
            sort_heaps(*heaps)

        map_threads(verify_block, blocks(len(queries), ceil_divide(len(queries), thread_count())))
        doubtful = np.flatnonzero(floors <= shortlist.unit * found.distances[:, -1])
        if len(doubtful) and count < len(self.rows):
            again = queries[doubtful]
            in_full = self._search_tiles(again, k, self.bounds.choose(again, k))
            found.distances[doubtful], found.indices[doubtful] = in_full
        return found

    def _search_tiles(self, queries: np.ndarray, k: int, bound: Bound) -> Neighbors:
        found, metric = _empty_heaps(len(queries), k), CODES[self.metric]
        tiles = blocks(len(self.rows), max(bound.tile_rows, 8 * k))  # the first fills the heaps
        widest = max(tile.stop - tile.start for tile in tiles)

        def search_block(block: slice) -> None:
            heaps, some = (found.distances[block], found.indices[block]), queries[block]
            sketch, offsets = bound.prepare(some)
            buffer = np.empty(len(some) * widest, np.float32)
            for tile in tiles:
                rows = self.rows[tile]
                bounds = buffer[: len(some) * len(rows)].reshape(len(some), -1)
                bound.fill(sketch, tile, bounds)
                verify(bounds, offsets, bound.unit, some, rows, tile.start, metric, *heaps)
            sort_heaps(*heaps)

        map_threads(search_block, self._query_blocks(len(queries), widest))
        return found

    def _query_blocks(self, count: int, tile_rows: int) -> list[slice]:
        """Blocks within the memory bound, and as many for each thread."""
        threads = thread_count() if count * self.rows.size > THREADS_FROM else 1
        most = max(TILE_BOUNDS // max(tile_rows, self.rows.shape[1]), 1)
        rounds = ceil_divide(count, most * threads)
        return blocks(count, ceil_divide(count, rounds * threads))


def _empty_heaps(count: int, k: int) -> Neighbors:
    return Neighbors(np.full((count, k), np.inf), np.full((count, k), NOBODY))
