"""Recognising what a name or a path holds."""

import os
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from shoal.data.dataset import Dataset, check_size, from_labels
from shoal.data.readers import idx, npy, tables
from shoal.data.readers.cifar import find_cifar, read_cifar
from shoal.data.readers.downloads import SOURCES, download
from shoal.data.readers.folders import only_folder_in, read_folder
from shoal.data.readers.names import children
from shoal.data.readers.options import Options
from shoal.data.readers.photos import in_format_of_training
from shoal.data.rows import Rows
from shoal.data.splits import with_test_split
from shoal.data.survey import surveyed
from shoal.inputs.photos import resized
from shoal.progress import Tasks, no_tasks
from shoal.text import listing

NAMES = ("digits", *SOURCES)
RUN_FILES = ("model.safetensors", "results.json", "report.html", "trials.jsonl")
TAKES = (
    "shoal takes a folder of photos for each class, photos with a CSV file of labels, "
    ".csv, .parquet, .npz and .npy files, CIFAR and IDX"
)


def load_data(
    source: str | os.PathLike[str] = "digits",
    *,
    size: int | None = None,
    label: str | None = None,
    group: str | None = None,
    skip_bad: bool = False,
    seed: int = 0,
    tasks: Tasks = no_tasks,
) -> Dataset:
    """Load a named data set or a path. Data without a test split gets a seeded, stratified one.

    Images are stretched to `size` x `size`; by default, large or mixed photos become 32 x 32.
    `label` and `group` name columns or arrays; rows of one group stay on one side of a split.
    `skip_bad` leaves out photos that cannot be read or matched. See `docs/your-data.md`.
    """
    options = Options(size=size, label=label, group=group, skip_bad=skip_bad, tasks=tasks)
    return load_with(source, options, seed)


def load_with(source: str | os.PathLike[str], options: Options, seed: int) -> Dataset:
    data = surveyed(replace(read_data(source, options), label=options.label))
    data = with_test_split(data, seed)
    return in_format_of_training(data, options) if data.split_by_shoal else data


def read_data(source: str | os.PathLike[str], options: Options) -> Dataset:
    """The data with only the splits that it came with."""
    path = Path(source).expanduser()
    if source == "digits" and not _holds_data(path):
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = digits.images.astype(np.uint8)[..., None]
        data = from_labels("digits", {"train": (images, digits.target)})
    elif source in SOURCES and not _holds_data(path):
        data = _read_path(download(str(source), options.tasks), options)
        names = SOURCES[str(source)].classes
        data = data.with_class_names(np.array(names)) if names else data
    else:
        data = _read_path(path, options)
    if options.group is not None and data.rows["train"].groups is None:
        raise ValueError(f"--group names a column or an array, and {data.name} has none")
    return _resized(data, options)


def _holds_data(path: Path) -> bool:
    """A folder beats a name, unless it is the output of a run."""
    return any(not child.name.startswith(RUN_FILES) for child in path.glob("[!.]*"))


def _read_path(path: Path, options: Options) -> Dataset:
    if not path.exists():
        near = get_close_matches(str(path).lower(), NAMES, n=1)
        hint = f"did you mean {near[0]}?" if near else f"the named data sets are {', '.join(NAMES)}"
        raise FileNotFoundError(f"{path} does not exist; {hint}")
    if cifar := find_cifar(path):
        return read_cifar(cifar)
    suffix = path.suffix.lower() if path.is_file() else ""
    one_of_a_set = suffix == ".npy" or (path.is_file() and idx.NAME.fullmatch(path.name))
    folder = path.parent if one_of_a_set else path
    if suffix != ".npy" and idx.find_idx(folder):
        return idx.read_idx_folder(folder)
    if suffix == ".npz":
        return _read_arrays(path.stem, [path], options)
    if suffix in tables.SUFFIXES:
        return tables.read_tables(path.stem, [path], options)
    if not folder.is_dir():
        raise ValueError(f"{path} is not a kind of data that shoal knows; {TAKES}")
    inside, name = children(folder), folder.resolve().name
    arrays = [file for file in inside if file.suffix.lower() == ".npy"]
    if suffix == ".npy" and not npy.role_of(path.stem):
        raise ValueError(
            f"{path} is not named as shoal expects; use X.npy and y.npy, or x_train.npy and so on"
        )
    if suffix == ".npy" or any(npy.role_of(file.stem) == "X" for file in arrays):
        return _read_arrays(name, arrays, options)
    inner = only_folder_in(folder)
    if inner and any(
        child.is_dir() or child.suffix.lower() == ".parquet" for child in children(inner)
    ):
        return replace(_read_path(inner, options), name=name)
    if data := read_folder(folder, options):
        return data
    if found := [file for file in inside if file.suffix.lower() in tables.SUFFIXES]:
        return tables.read_tables(name, found, options)
    held = listing([child.name for child in inside]) or "nothing"
    raise ValueError(f"{folder} holds {held}, and no photos; {TAKES}")


def _read_arrays(name: str, paths: list[Path], options: Options) -> Dataset:
    with npy.open_arrays(paths) as arrays:
        return npy.read_arrays(name, arrays, options)


def _resized(data: Dataset, options: Options) -> Dataset:
    """Images that came as arrays, at the size that was asked for."""
    given = data.spec.shape
    if options.spec and not options.spec.takes_as_it_is(given):
        shape = options.spec.shape
    elif options.size and given[:2] != (options.size, options.size):
        shape = (options.size, options.size, *given[2:])
    else:
        return data
    parts = {}
    for part, rows in data.rows.items():
        count = len(rows)
        check_size(f"{count:,} images of {shape[0]} x {shape[1]}", count * shape[0] * shape[1] * 3)
        images = Rows.of(resized(rows.inputs(), shape), rows.labels, rows.classes)
        parts[part] = replace(images, groups=rows.groups)
    return data.with_rows(**parts)
