"""Which rows train and which validate."""

import warnings
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from shoal.estimators.examples import Examples

Fold = tuple[Examples, Examples]


def make_folds(data: Examples, cv: Any, groups: Any, seed: int) -> list[Fold]:
    """Split by a scikit-learn splitter, by pairs of indices, or into `cv` stratified folds."""
    if isinstance(cv, Integral):
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = kind(cv, shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        # A rare class is simply absent from some folds.
        warnings.filterwarnings("ignore", "The least populated class")
        splits = list(check_cv(cv).split(data.X, data.y, groups))
    folds = [
        (data.only(data.rows[train]), replace(data, rows=data.rows[val], held_out=True))
        for train, val in splits
    ]
    if not folds or not np.all([[len(train), len(val)] for train, val in folds]):
        raise ValueError(f"cv={cv!r} leaves a fold without rows; use fewer folds")
    return folds
