"""Preprocessing that is fitted once for all the settings, or even recipes, that use it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sklearn.base import clone

from shoal.data.rows import Rows
from shoal.data.splits import Split
from shoal.estimators import Model
from shoal.estimators.preprocessing import Preprocessed
from shoal.tuning.grid import changed_settings

# What was fitted, by its settings and its very rows. Whoever makes one decides how long it lives.
type Cache = dict[Hashable, Preprocessed]


@dataclass(frozen=True, eq=False)
class Fold:
    train: Rows
    val: Rows
    rotating: bool  # whether it is one of cross-validation's, and not a validation set
    scoring: str = "accuracy"


class Folds(NamedTuple):
    """A validation set, which is then the one fold, or the folds of cross-validation."""

    train: Rows
    val: Rows | None
    positions: list[Split]
    each: list[Fold]


def n_components(model: Model) -> int | None:
    return model.pca.n_components if model.pca else None


def preprocessing_key(model: Model) -> str:
    """Equal for models whose steps before the classifier differ at most in the size of a PCA."""
    before = clone(model).set_params(classifier=None)
    if n_components(before):
        before.set_params(pca__n_components=1)
    return repr(changed_settings(before))


def sharing_key(model: Model, train: Rows) -> Hashable:
    """Equal for models with the same steps that also want these rows in the same precision."""
    return preprocessing_key(model), model.preprocessing.rounding_for(train)


def preprocessed(models: Sequence[Model], rows: Rows | Fold, cache: Cache | None) -> Preprocessed:
    """For models with one `sharing_key`. Smaller PCAs are slices of the one it has."""
    sizes = frozenset(filter(None, map(n_components, models)))
    train, val = (rows.train, rows.val) if isinstance(rows, Fold) else (rows, None)
    cache, key = {} if cache is None else cache, (sharing_key(models[0], train), sizes, rows)
    if key not in cache:
        data = models[0].preprocessing.fit(train, val, sizes)
        if isinstance(rows, Fold):
            data = replace(data, val_is_fold=rows.rotating, scoring=rows.scoring)
        cache[key] = data.only_for_scoring() if data.val_is_fold else data
    return cache[key]


def held_bytes(data: Preprocessed) -> int:
    """The memory that its features take, beyond the rows that were given."""
    return sum(rows.source.nbytes for rows in (data.train, data.val) if rows and rows.private)
