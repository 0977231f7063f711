"""Data sets: one reader for each format, downloads, and splits."""

from shoal.data.dataset import Dataset
from shoal.data.load import load_data, read_data

__all__ = ["Dataset", "load_data", "read_data"]
