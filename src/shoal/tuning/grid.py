"""From a user's grid to the models that a sweep tries."""

import inspect
import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid, ParameterSampler

from shoal.checks import check_choice, check_count
from shoal.compute.randomness import seed_from
from shoal.estimators import Model

MAX_SETTINGS = 10_000

Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]


def settings_of(grid: Grid, n_iter: int | None, seed: int) -> list[dict[str, Any]]:
    """Every combination in the grid or, with `n_iter`, so many random draws from it."""
    grids = [grid] if isinstance(grid, Mapping) else list(grid)
    for name, values in (item for part in grids for item in part.items()):
        if hasattr(values, "rvs"):
            if n_iter is None:
                raise ValueError(f"{name} is a distribution; say how many draws with n_iter")
        elif isinstance(values, str) or not isinstance(values, Sequence | np.ndarray):
            raise ValueError(f"{name}={values!r} in the grid; use a list, such as [{values!r}]")
        elif not len(values):
            raise ValueError(f"{name} has no values in the grid")
    if n_iter is not None:
        check_count("n_iter", n_iter)
    count = sum(
        math.prod(math.inf if hasattr(v, "rvs") else len(v) for v in part.values())
        for part in grids
    )
    wanted = min(count, n_iter or math.inf)
    if not 0 < wanted <= MAX_SETTINGS:
        raise ValueError(
            f"the grid has {wanted:,} settings, but a sweep takes 1 to {MAX_SETTINGS:,}; "
            "use fewer values, or random draws"
        )
    if n_iter is None or n_iter >= count:
        return list(ParameterGrid(grids))
    return list(ParameterSampler(grids, n_iter, random_state=seed))


def configured(model: Model, setting: Mapping[str, Any]) -> Model:
    """A checked copy of `model` with one setting of a grid."""
    model = clone(model)
    # Whole steps are replaced first, since they decide which other names exist.
    whole = {name: value for name, value in setting.items() if name in vars(model)}
    model.set_params(**{name: clone(value, safe=False) for name, value in whole.items()})
    owners = _owners(model)
    for name in [name for name in setting if name not in whole]:
        if name not in owners:
            known = [each for each in (*vars(model), *owners) if "__" not in each or "__" in name]
            check_choice("setting", name, known)
        owners[name].set_params(**{name.rpartition("__")[2]: setting[name]})
    model.check_settings()
    return model


def settle_seeds(models: Sequence[Model]) -> None:
    """Draw one seed in place of None and generators, so that all settings and folds draw alike."""
    steps = [step for model in models for step in model.steps()]
    unseeded = [s for s in steps if not isinstance(getattr(s, "random_state", 0), Integral)]
    seed = seed_from(unseeded[0].random_state) if unseeded else 0
    for step in unseeded:
        step.random_state = seed


def changed_settings(value: object) -> Any:
    """An estimator as plain values, without defaults, so that later releases can add settings."""
    if isinstance(value, list | tuple):
        return tuple(map(changed_settings, value))
    if isinstance(value, dict):
        return {str(label): changed_settings(weight) for label, weight in value.items()}
    if not isinstance(value, BaseEstimator):
        return value.tolist() if hasattr(value, "tolist") else value
    settings = value.get_params(deep=False)
    defaults = inspect.signature(type(value)).parameters
    plain = {name: changed_settings(setting) for name, setting in settings.items()}
    return [type(value).__name__, {k: v for k, v in plain.items() if v != defaults[k].default}]


def _owners(model: Model) -> dict[str, BaseEstimator]:
    """The step that each name in a grid belongs to.

    One may write whiten for pca__whiten, and cells for features__0__cells. Such a name means the
    first step that has it: the classifier, the PCA, or the features in their order.
    """
    steps = [("classifier", model.classifier), ("pca", model.pca)]
    for number, kind in enumerate(model.kinds):
        steps += [("features", kind), (f"features__{number}", kind)]
    owners: dict[str, BaseEstimator] = {}
    for prefix, step in steps:
        for name in step.get_params() if isinstance(step, BaseEstimator) else ():
            owners.setdefault(name, step)
            owners.setdefault(f"{prefix}__{name}", step)
    return owners
