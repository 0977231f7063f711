"""How much each training row counts: its `sample_weight` times its class's weight."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from shoal.data.rows import Rows

type ClassWeight = str | tuple[tuple[Any, float], ...] | None  # a dict as its pairs


def checked_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = np.array(sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be finite and not negative")
    if not weights.any():
        raise ValueError("every sample_weight is zero; give some row a weight")
    return weights


def checked_class_weight(class_weight: Any) -> ClassWeight:
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return class_weight
    if isinstance(class_weight, Mapping) and all(
        isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in class_weight.values()
    ):
        return tuple(class_weight.items())
    raise ValueError(
        f"class_weight={class_weight!r}; use None, 'balanced', or a dict of labels and weights"
    )


def row_weights(rows: Rows, class_weight: ClassWeight) -> np.ndarray | None:
    """None if all rows count alike. With "balanced", all classes then have the same total."""
    if class_weight is None:
        return rows.weights
    own = np.ones(len(rows)) if rows.weights is None else rows.weights
    known = rows.labels >= 0
    if isinstance(class_weight, str):
        totals = np.bincount(rows.labels[known], own[known], len(rows.classes))
        of_class = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
    else:
        given, labels = dict(class_weight), rows.classes.tolist()
        if (strangers := given.keys() - labels) and labels - given.keys():
            raise ValueError(
                f"class_weight names {strangers.pop()!r}, but the labels are like {labels[0]!r}"
            )
        of_class = np.array([given.get(label, 1.0) for label in labels])
    weights = own * np.where(known, of_class[rows.labels], 1)
    if not weights.any():
        raise ValueError("class_weight leaves every row a weight of zero; give some class a weight")
    return weights
