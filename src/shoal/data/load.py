"""Recognising what a name or a path holds."""

import os
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from shoal.data.cifar import find_cifar, read_cifar
from shoal.data.dataset import Dataset, from_labels
from shoal.data.downloads import SOURCES, download
from shoal.data.idx import NAME as IDX_NAME
from shoal.data.idx import find_idx, read_idx_folder
from shoal.data.splits import copy_ids, split
from shoal.progress import Tasks, no_tasks

NAMES = ("digits", *SOURCES)
TEST_SHARE = 0.2


def load_data(
    source: str | os.PathLike[str] = "digits", *, seed: int = 0, tasks: Tasks = no_tasks
) -> Dataset:
    """Load a named data set or a path. Data without a test split gets a seeded, stratified one."""
    data = read_data(source, tasks=tasks)
    if data.X_test is not None:
        return data
    X, y = data.X_train, data.y_train
    train, test = split(y, TEST_SHARE, seed, copy_ids(X) if X.ndim > 2 else None)
    return replace(data, X_train=X[train], y_train=y[train], X_test=X[test], y_test=y[test])


def read_data(source: str | os.PathLike[str], *, tasks: Tasks = no_tasks) -> Dataset:
    """The data with only the splits that it came with. A path that exists beats a name."""
    path = Path(source).expanduser()
    if path.exists() or source not in NAMES:
        return _read_path(path)
    if source == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = digits.images.astype(np.uint8)[..., None]
        return from_labels("digits", {"train": (images, digits.target)})
    data, names = _read_path(download(str(source), tasks)), SOURCES[str(source)].classes
    return replace(data, classes=np.array(names)[data.classes]) if names else data


def _read_path(path: Path) -> Dataset:
    if not path.exists():
        near = get_close_matches(str(path).lower(), NAMES, n=1)
        hint = f"did you mean {near[0]}?" if near else f"the named data sets are {', '.join(NAMES)}"
        raise FileNotFoundError(f"{path} does not exist; {hint}")
    if cifar := find_cifar(path):
        return read_cifar(cifar)
    folder = path.parent if IDX_NAME.fullmatch(path.name) else path
    if find_idx(folder):
        return read_idx_folder(folder)
    raise ValueError(f"{path} is not CIFAR (an archive or its folder) or a folder of IDX files")
