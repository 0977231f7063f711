"""Splits as release 0.1.0 made them. A log that its `shoal tune` wrote resumes only on these."""

from dataclasses import replace

import numpy as np

from shoal.data.copies import DISTINCT_FROM, first_equal
from shoal.data.dataset import Dataset
from shoal.data.rows import Rows
from shoal.data.splits import Splitter, related


class ReleaseSplitter(Splitter):
    """Only identical wide rows were copies, and the units were shuffled by their order."""

    def with_test_split(self, data: Dataset) -> Dataset:
        rows = data.rows["train"]
        groups, first = rows.groups, first_equal(rows.hashes())
        if rows.shape[1] >= DISTINCT_FROM and np.any(first != np.arange(len(rows))):
            groups = related(replace(rows, copies=first))
        data = data.with_rows(train=replace(rows, groups=groups, copies=np.arange(len(rows))))
        return data if "test" in data.rows else self.with_test_held_out(data)

    def classes_of(self, y: np.ndarray, unit_of: np.ndarray) -> np.ndarray:
        return y[np.unique_all(unit_of).indices]

    def units(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        groups = np.arange(len(rows)) if rows.groups is None else rows.groups
        distinct, unit_of = np.unique(groups, return_inverse=True)
        return unit_of, np.argsort(np.random.default_rng(self.seed).permutation(len(distinct)))
