"""NumPy's .npz and .npy files. Pickle stays off, and .npy files are memory-mapped."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.lib import format as npy

from shoal.checks import check_choice
from shoal.data.dataset import Dataset, check_size, from_labels
from shoal.data.readers.names import PART_WORDS, part_named, words
from shoal.data.readers.options import Options
from shoal.text import listing

ROLES = {
    **dict.fromkeys(("x", "features", "feats", "embeddings", "images", "data"), "X"),
    **dict.fromkeys(("y", "labels", "label", "targets", "target"), "y"),
    **dict.fromkeys(("classes", "names"), "classes"),
}

Arrays = Mapping[str, Callable[[], np.ndarray]]  # by name, each read when it is called


@contextmanager
def open_arrays(paths: Sequence[Path]) -> Iterator[Arrays]:
    """The arrays of one .npz file, or of several .npy files."""
    if paths[0].suffix.lower() == ".npy":
        yield {path.stem: partial(_mapped, path) for path in paths}
        return
    try:
        with zipfile.ZipFile(paths[0]) as archive:
            yield {
                name.removesuffix(".npy"): partial(_member, archive, name)
                for name in archive.namelist()
            }
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise ValueError(f"{paths[0]} is cut short or is not an .npz file") from error


def role_of(name: str) -> str | None:
    """The role is "X" for x_train or train_features, "y" for labels, "classes" for class_names."""
    said = [word for word in words(name) if word not in PART_WORDS]
    if said and (len(said) == 1 or said[0] in ("class", "target", "label")):
        return ROLES.get(said[-1])
    return None


def read_arrays(name: str, arrays: Arrays, options: Options) -> Dataset:
    keys: dict[tuple[str, str], str] = {}
    if label := options.label_among(arrays):
        check_choice("--label", label, arrays)
    for key in arrays:
        role = "y" if key == label else role_of(key)
        overridden = role == "y" and label and key != label and part_named(key) == part_named(label)
        if role is None or overridden:
            continue
        if (earlier := keys.setdefault((part_named(key) or "train", role), key)) != key:
            raise ValueError(f"{name} has both {earlier} and {key}; keep one")
    parts, notes = {}, []
    for part in ("train", "val", "test"):
        if (part, "X") in keys and (part, "y") in keys:
            parts[part] = (
                as_inputs(arrays[keys[part, "X"]]()),
                _labels(arrays[keys[part, "y"]](), keys[part, "y"]),
            )
        elif part == "train":
            raise ValueError(
                f"{name} holds {listing(list(arrays), 10)}; shoal takes X and y, "
                "or x_train, y_train, x_test and y_test"
            )
        elif (part, "X") in keys:
            notes.append(f"Skipped {keys[part, 'X']}, which has no labels.")
    data = replace(from_labels(name, parts), notes=tuple(notes))
    if ("train", "classes") in keys and data.classes.dtype.kind in "iu":
        names = arrays[keys["train", "classes"]]()
        if names.dtype.kind in "US" and 0 <= data.classes.min() <= data.classes.max() < len(names):
            data = data.with_class_names(names.astype(str))
    if options.group is not None:
        if options.group not in arrays:
            raise ValueError(
                f"{name} has no array {options.group}, only {listing(list(arrays), 10)}"
            )
        data = data.with_groups(arrays[options.group]().reshape(-1))
    return data


def as_inputs(X: np.ndarray) -> np.ndarray:
    """Rows (N, D) or images (N, H, W, C), also from (N, H, W) and PyTorch's (N, C, H, W)."""
    if X.dtype.kind not in "biuf" or not 2 <= X.ndim <= 4:
        raise ValueError(
            f"an array of {X.dtype} with shape {X.shape} is not rows of numbers or images"
        )
    if X.ndim == 4 and X.shape[1] in (1, 3) and X.shape[3] > 4:
        return np.ascontiguousarray(np.moveaxis(X, 1, -1))
    return X[..., None] if X.ndim == 3 else X


def _labels(y: np.ndarray, key: str) -> np.ndarray:
    y = np.array(y)
    if y.ndim == 2 and y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        return y.argmax(axis=1)
    if y.shape[1:] not in ((), (1,)) or not y.ndim:
        raise ValueError(f"{key} has shape {y.shape}; shoal takes one label for each row")
    if y.dtype.kind == "f":
        if len(bad := np.flatnonzero(~np.isfinite(y) | (y != np.rint(y)))):
            raise ValueError(f"{key} has {y.flat[bad[0]]} in row {bad[0]}, which is not a class")
        y = y.astype(np.int64)
    return (np.char.decode(y, "utf-8") if y.dtype.kind == "S" else y).reshape(-1)


def _check_header(file: IO[bytes], name: object, available: int) -> None:
    try:
        first = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    except (ValueError, TokenError) as error:
        raise ValueError(f"{name} is not a NumPy array") from error
    if dtype.hasobject:
        raise ValueError(
            f"{name} is an array of Python objects, which only pickle can read; "
            "save it as numbers or with .astype(str)"
        )
    if (size := math.prod(shape) * dtype.itemsize) > available:
        check_size(name, size)
        raise ValueError(f"{name} is cut short: its header promises {size:,} bytes")


def _mapped(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        _check_header(file, path, path.stat().st_size)
    return np.load(path, mmap_mode="r")


def _member(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    where = f"{name.removesuffix('.npy')} in {archive.filename}"
    size = archive.getinfo(name).file_size
    check_size(where, size)
    with archive.open(name) as file:
        _check_header(file, where, size)
        file.seek(0)
        return npy.read_array(file)
