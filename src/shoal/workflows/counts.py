"""What the numbers of rows and classes mean for a run."""

import numpy as np

from shoal.data.dataset import Dataset
from shoal.data.rows import Rows

FEW_VAL_ROWS = 1000  # in a user's validation split; on fewer, the best score is partly luck
UNBALANCED_FROM = 5  # the largest class's rows for each of the smallest's
COUNTS_FROM = 5  # rows; a class with fewer cannot be learnt, however it is weighed


def check_classes(data: Dataset) -> None:
    if len(np.unique(data.y_train)) < 2:
        raise ValueError(f"{data.name} has one class to train on; a classifier needs two or more")


def is_unbalanced(rows: Rows) -> bool:
    counts = np.bincount(rows.labels)
    counts = counts[counts >= COUNTS_FROM]
    return len(counts) > 1 and bool(counts.max() >= UNBALANCED_FROM * counts.min())
