"""Exact search: bound every distance cheaply, then verify what the bound cannot exclude."""

from functools import cached_property, partial
from typing import Protocol

import numpy as np

from shoal.compute.blocks import blocks, ceil_divide
from shoal.compute.threads import map_threads, thread_count
from shoal.neighbors import distances
from shoal.neighbors.bounds import PROBE_FROM, Bounds
from shoal.neighbors.copies import copies_are_common, earlier_copies
from shoal.neighbors.device import DeviceShortlist, searches_on
from shoal.neighbors.matrix import Matrix, without_tiny_rows
from shoal.neighbors.protocol import Bound
from shoal.neighbors.tree import LEAST_ROWS, MOST_WIDTH, TreeShortlist
from shoal.neighbors.verify import (
    NOBODY,
    room_for_minima,
    sort_heaps,
    verify,
    verify_all,
    verify_listed,
)
from shoal.neighbors.votes import Neighbors

CODES = {"l2": distances.L2, "l1": distances.L1, "cosine": distances.COSINE}
TILE_BOUNDS = 2**22  # bounds that a thread holds at a time
BLOCK_VALUES, BLOCK_QUERIES = 2**23, 8192  # the most queries that a thread takes at a time
SHARE_ROWS_BELOW = 256  # queries
THREADS_FROM = 2**26  # values compared; fewer do not repay starting threads
READING_COST = 8  # of a row, in comparisons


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

    @cached_property
    def _earlier_copies(self) -> np.ndarray | None:
        return earlier_copies(self.rows) if copies_are_common(self.rows) else None

    @cached_property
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
            if searches_on(self.device, metric):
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

    def _search_tiles(self, queries: np.ndarray, k: int, bound: Bound | None) -> Neighbors:
        """Threads share out the queries or, where those are few, the rows."""
        (n, width), count = self.rows.shape, len(queries)
        threads = thread_count() if (count + READING_COST) * self.rows.size > THREADS_FROM else 1
        scan = partial(self._scan, k=k, bound=bound) if bound else partial(self._brute_force, k=k)
        if threads > 1 and count < SHARE_ROWS_BELOW and n >= 64 * k * threads:
            shares = blocks(n, ceil_divide(n, threads))
            found = map_threads(lambda rows: scan(queries, rows), shares)
            distances, indices = map(np.hstack, zip(*found, strict=True))
            order = np.argsort(distances, axis=1, kind="stable")[:, :k]
            return Neighbors(*(np.take_along_axis(a, order, 1) for a in (distances, indices)))
        rounds = ceil_divide(count, min(max(BLOCK_VALUES // width, 1), BLOCK_QUERIES) * threads)
        parts = blocks(count, ceil_divide(count, rounds * threads))
        found = map_threads(lambda part: scan(queries[part], slice(0, n)), parts)
        return Neighbors(*map(np.vstack, zip(*found, strict=True)))

    def _brute_force(self, queries: np.ndarray, share: slice, k: int) -> Neighbors:
        found = _empty_heaps(len(queries), k)
        for tile in _tiles(share, BLOCK_VALUES // 4 // self.rows.shape[1]):
            verify_all(queries, self.rows[tile], tile.start, CODES[self.metric], *found)
        sort_heaps(*found)
        return found

    def _scan(self, queries: np.ndarray, share: slice, k: int, bound: Bound) -> Neighbors:
        """The neighbours among rows[share]. Each tile is read once, and meets all the queries."""
        found, metric = _empty_heaps(len(queries), k), CODES[self.metric]
        tile_rows = max(bound.tile_rows, 8 * k)  # the first tile fills the heaps
        parts = blocks(len(queries), min(bound.tile_queries, TILE_BOUNDS // tile_rows))
        minima = room_for_minima(k)
        prepared = [bound.of_queries(queries[part]) for part in parts]
        for tile in _tiles(share, tile_rows):
            rows, of_rows = self.rows[tile], bound.of_rows(tile)
            for part, (of_queries, offsets) in zip(parts, prepared, strict=True):
                bounds = bound.between(of_queries, of_rows)
                heaps = found.distances[part], found.indices[part], minima
                verify(bounds, offsets, bound.unit, queries[part], rows, tile.start, metric, *heaps)
        sort_heaps(*found)
        return found


def _tiles(share: slice, size: int) -> list[slice]:
    parts = blocks(share.stop - share.start, size)
    return [slice(share.start + part.start, share.start + part.stop) for part in parts]


def _empty_heaps(count: int, k: int) -> Neighbors:
    return Neighbors(np.full((count, k), np.inf), np.full((count, k), NOBODY))
