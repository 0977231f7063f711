"""Exact nearest neighbours, and their votes."""

from shoal.neighbors.search import METRICS, Index, Neighbors
from shoal.neighbors.votes import WEIGHTS, vote

__all__ = ["METRICS", "WEIGHTS", "Index", "Neighbors", "vote"]
