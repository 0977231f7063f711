"""From a user's grid to the models that a sweep tries."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid, ParameterSampler

from shoal.checks import check_choice, check_count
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
    steps = {k: clone(v, safe=False) for k, v in setting.items() if k in vars(model)}
    names = _full_names(model.set_params(**steps))
    for name in setting:
        if name not in names:
            check_choice(
                "setting", name, [known for known in names if "__" not in known or "__" in name]
            )
    model.set_params(**{names[k]: v for k, v in setting.items() if k not in steps})
    model.check_settings()
    return model


def _full_names(model: Model) -> dict[str, str]:
    """One may write whiten for pca__whiten. A name in several steps means the classifier's."""
    full = sorted(model.get_params(), key=lambda name: name.startswith("classifier__"))
    return {name.rpartition("__")[2]: name for name in full} | {name: name for name in full}
