"""`tune` is `train` with the user's own grid, written as text."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from joblib import parallel_config
from scipy import stats

from shoal.estimators import PCA
from shoal.text import install_extra
from shoal.workflows.problem import Problem
from shoal.workflows.recipes import Recipe, plain

WORDS = {"true": True, "false": False, "none": None}
DISTRIBUTIONS = {
    "loguniform": stats.loguniform,
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "randint": lambda low, high: stats.randint(low, high + 1),
}


def parse_grid(axes: Sequence[str]) -> dict[str, Any]:
    """Read "name=1,2,3", "hidden=256x64,512" or "name=loguniform:LOW:HIGH" for each axis."""
    grid: dict[str, Any] = {}
    for axis in axes:
        name, _, text = (part.strip() for part in axis.partition("="))
        name = name.replace("-", "_")
        items = [item.strip() for item in text.split(",") if item.strip()]
        if not name or not items:
            raise ValueError(f"--grid {axis} has no values; write it like reg=0,0.1,1")
        if name in grid:
            raise ValueError(f"--grid names {name} twice; list its values once, with commas")
        grid[name] = _distribution(text) if ":" in text else list(dict.fromkeys(map(_value, items)))
    return grid


def _value(text: str) -> Any:
    with suppress(ValueError):
        number = float(text)
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    with suppress(ValueError):
        return tuple(int(width) for width in text.lower().split("x"))
    return WORDS.get(text.lower(), text.lower())


def _distribution(text: str) -> Any:
    match [_value(part) for part in text.split(":")]:
        case [str(kind), int(low) | float(low), int(high) | float(high)] if kind in DISTRIBUTIONS:
            distribution = DISTRIBUTIONS[kind](low, high)
            if low < high and distribution.support()[0] == low:
                return distribution
    kinds = ", ".join(f"{kind}:LOW:HIGH" for kind in DISTRIBUTIONS)
    raise ValueError(f"{text} is not a distribution; use {kinds}, with LOW below HIGH")


def own_recipe(problem: Problem, model: str, features: str, grid: dict[str, Any]) -> Recipe:
    """The classifier's defaults under the grid, after a PCA if the grid has a setting for one."""
    estimator = plain(problem, model, features)
    if features == "hog" and {"windows", "classifier__windows"} & grid.keys():
        estimator.set_params(features=estimator.kinds[0])  # the colours form no grid of cells
    if {name.removeprefix("pca__") for name in grid} & {"n_components", "whiten"}:
        estimator.set_params(pca=PCA(random_state=problem.seed))
    return Recipe(model, features, estimator.on(problem.device), grid)


def run_name(data_name: str, *arguments: object) -> str:
    """The same for the same command, so that it finds its log again."""
    return f"{data_name}-tune-{zlib.crc32(repr(arguments).encode()):08x}"


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Send the sweeps of this block to the Dask scheduler at `address`, if there is one."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError(f"--scheduler needs Dask: {install_extra('cluster')}") from error
    with Client(address, timeout=10), parallel_config(backend="dask"):
        yield
