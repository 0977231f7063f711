"""Shortlists from SciPy's k-d tree, which beats any scan when rows have only a few values."""

import numpy as np

from shoal.compute.threads import thread_count

MOST_WIDTH = 6
LEAST_ROWS = 1000  # and as many queries, to repay building the tree


class TreeShortlist:
    unit, spare, batch = 1.0, 2, 2**20

    def __init__(self, rows: np.ndarray, metric: str) -> None:
        from scipy.spatial import KDTree

        self.tree = KDTree(rows, leafsize=16, compact_nodes=False, balanced_tree=False)
        self.power = {"l1": 1, "l2": 2}[metric]

    def lowest(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        distances, rows = self.tree.query(
            queries, [*range(1, count + 1)], p=self.power, workers=thread_count()
        )
        return rows, distances[:, -1] ** self.power * (1 - 1e-12)  # the tree rounds in its own way
