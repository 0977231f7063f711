"""Recognising what a name or a path holds."""

import os
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from shoal.checks import check_count
from shoal.data.dataset import PARTS, Dataset, check_size, from_labels
from shoal.data.origin import Origin
from shoal.data.readers import array_files, arrays, idx, table
from shoal.data.readers.cifar import find_cifar, read_cifar
from shoal.data.readers.corrections import corrections_among, is_corrections, read_corrected
from shoal.data.readers.downloads import SOURCES, download
from shoal.data.readers.folders import is_photo, read_folder
from shoal.data.readers.names import (
    are_shards,
    children,
    files_under,
    is_submission,
    part_in_path,
    part_named,
)
from shoal.data.readers.options import Options
from shoal.data.readers.photos import in_format_of_training
from shoal.data.readers.tables import read_tables
from shoal.data.rows import Rows
from shoal.data.splits import Splitter, too_few_to_test
from shoal.data.survey import check_labels, check_values, surveyed
from shoal.inputs.photos import resized
from shoal.progress import Tasks, no_tasks
from shoal.text import listing

NAMES = ("digits", *SOURCES)
RUN_FILES = ("model.safetensors", "results.json", "report.html", "trials.jsonl")
MOST_FIGURES = 3  # so few pictures beside tables or arrays are plots, and not the data
ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar")
TAKES = (
    "shoal takes a folder of photos for each class, photos with a table of labels, tables "
    "(.csv, .xlsx, .parquet), arrays (.npz, .npy, .safetensors, .pt, .h5), CIFAR and IDX"
)


def load_data(
    source: str | os.PathLike[str] = "digits",
    *,
    size: int | None = None,
    label: str | None = None,
    group: str | None = None,
    ignore: str | Sequence[str] = (),
    skip_bad: bool = False,
    seed: int = 0,
    tasks: Tasks = no_tasks,
) -> Dataset:
    """Load a named data set or a path. Data without a test split gets a seeded, stratified one.

    Images are stretched to `size` x `size`; by default, large or mixed photos become 32 x 32.
    `label`, `group` and `ignore` name columns or arrays; rows of one group stay on one side of a
    split. `skip_bad` leaves out unusable photos and rows. See `docs/your-data.md`.
    """
    ignored = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    options = Options(
        size, label=label, group=group, ignore=ignored, skip_bad=skip_bad, tasks=tasks
    )
    check_count("seed", seed, least=0)
    return load_with(source, options, Splitter(seed))


def load_with(
    source: str | os.PathLike[str], options: Options, splitter: Splitter, needs_test: bool = True
) -> Dataset:
    data = surveyed(read_data(source, options), options.tasks)
    if not needs_test and too_few_to_test(data):
        data = data.with_rows(train=data.rows["train"].with_own_spec())
        return data.saying(
            "Splits: none. Most classes have only one or two separate examples, so all rows train."
        )
    data = splitter.with_test_split(data)
    return in_format_of_training(data, options) if data.split_by_shoal else data


def read_data(source: str | os.PathLike[str], options: Options) -> Dataset:
    """The data with only the splits that it came with."""
    return _resized(_read_source(source, options), options)


def read_with_origin(source: str | os.PathLike[str], options: Options) -> Dataset:
    """The same, checked, and with its `origin`."""
    data, path = _read_source(source, options), Path(source).expanduser()
    check_values(data)
    check_labels(data)
    where = str(source) if source in NAMES and not _holds_data(path) else str(path.resolve())
    origin = data.origin or Origin.of(where, options, data.rows)
    return _resized(replace(data, origin=origin), options)


def _read_source(source: str | os.PathLike[str], options: Options) -> Dataset:
    check_exists(source)
    path = Path(source).expanduser()
    if source == "digits" and not _holds_data(path):
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = digits.images.astype(np.uint8)[..., None]
        data = from_labels("digits", {"train": (images, digits.target)})
        data = data.saying("Labels: those of scikit-learn's digits.")
    elif source in SOURCES and not _holds_data(path):
        data = _read_path(download(str(source), options.tasks), options)
        names = SOURCES[str(source)].classes
        data = data.with_class_names(np.array(names)) if names else data
    else:
        data = _read_path(path, options)
    if options.group is not None and data.rows["train"].groups is None:
        raise ValueError(f"--group names a column or an array, and {data.name} has none")
    if options.label is not None and data.label is None:
        raise ValueError(f"--label names a column or an array, and {data.name} has none")
    return data


def _holds_data(path: Path) -> bool:
    """A folder beats a name, unless it is the output of a run."""
    return any(not child.name.startswith(RUN_FILES) for child in path.glob("[!.]*"))


def check_exists(source: str | os.PathLike[str]) -> None:
    path = Path(source).expanduser()
    if source not in NAMES and not path.exists():
        near = get_close_matches(str(path).lower(), NAMES, n=1)
        hint = f"did you mean {near[0]}?" if near else f"the named data sets are {', '.join(NAMES)}"
        raise FileNotFoundError(f"{path} does not exist; {hint}")


def _read_path(path: Path, options: Options) -> Dataset:
    if path.is_dir() and (corrected := _read_corrected_folder(path, options)):
        return corrected
    if cifar := find_cifar(path):
        return read_cifar(cifar)
    return _read_folder(path, options) if path.is_dir() else _read_file(path, options)


def _read_corrected_folder(folder: Path, options: Options) -> Dataset | None:
    """An audit's table that lies in the folder itself labels its data, or is that of its run."""
    files = [file for file in children(folder) if file.name not in options.ignore]
    found = corrections_among(files) if options.corrections else []
    if len(found) > 1:
        raise ValueError(
            f"{folder} holds several tables of an audit, {listing([f.name for f in found])}; "
            "give the one to use"
        )
    if not found:
        return None
    own = None if len(files) == 1 or (folder / "results.json").exists() else folder
    return read_corrected(table.open_table(found[0]), options, _read_source, NAMES, own)


def _read_file(path: Path, options: Options) -> Dataset:
    suffix = path.suffix.lower()
    if idx.NAME.fullmatch(path.name):
        return idx.read_idx_folder(path.parent)
    if suffix == ".npy":
        if not arrays.role_of(path.stem, loosely=True):
            raise ValueError(
                f"{path} is not named as shoal expects; "
                "use X.npy and y.npy, or x_train.npy and so on"
            )
        beside = [(file, None) for file in children(path.parent) if file.suffix.lower() == suffix]
        return arrays.read_arrays(path.resolve().parent.name, beside, options)
    if suffix in array_files.SUFFIXES:
        return arrays.read_arrays(path.stem, [(path, None)], options)
    if suffix in table.SUFFIXES:
        if not is_corrections(opened := table.open_table(path)):
            return read_tables(path.stem, [(path, "train")], options, opened)
        if not options.corrections:
            raise ValueError(f"the column source names {path}, an audit's table; name the data")
        return read_corrected(opened, options, _read_source, NAMES)
    if suffix in ARCHIVES:
        raise ValueError(f"{path} is an archive; unpack it, and give what it holds")
    raise ValueError(f"{path} is not a kind of data that shoal knows; {TAKES}")


def _read_folder(folder: Path, options: Options) -> Dataset:
    if idx.find_idx(folder):
        return idx.read_idx_folder(folder)
    name, inside = folder.resolve().name, children(folder)
    loose = [file for file in inside if file.suffix.lower() == ".npy"]
    if any(arrays.role_of(file.stem) == "X" for file in loose):
        return arrays.read_arrays(name, [(file, None) for file in loose], options)
    start = len(str(folder / "x")) - 1 if folder.parts else 2
    files = {path[start:].replace(os.sep, "/"): path for path in files_under(folder)}
    files, options, left_out = _without_ignored(files, options)
    if of_audits := set(corrections_among(files.values())):
        passed = [name for name, path in files.items() if Path(path) in of_audits]
        files = {name: path for name, path in files.items() if name not in passed}
        left_out.append(f"Passed over {listing(passed)}; to use an audit's table, give it as DATA.")
    return _read_files(folder, files, options).saying(*left_out)


def _without_ignored(
    files: dict[str, str], options: Options
) -> tuple[dict[str, str], Options, list[str]]:
    """A name that is no file's or folder's is left for the readers, as a column's."""
    columns, said = [], []
    for name in options.ignore:
        piece = f"/{name.strip('/')}/"
        kept = {file: path for file, path in files.items() if piece not in f"/{file}/"}
        if len(kept) == len(files):
            columns.append(name)
        else:
            said.append(f"Left out {name}, as asked: {len(files) - len(kept):,} files.")
        files = kept
    return files, replace(options, ignore=tuple(columns)), said


def _read_files(folder: Path, files: dict[str, str], options: Options) -> Dataset:
    name, inside = folder.resolve().name, children(folder)
    tables = [file for file in files if file.lower().endswith(table.SUFFIXES)]
    parquet = [file for file in tables if file.lower().endswith(".parquet")]
    shards = list(filter(part_in_path, parquet))
    containers = [file for file in files if file.lower().endswith(array_files.SUFFIXES)]
    containers = [file for file in containers if Path(files[file]).stat().st_size]
    containers = [file for file in containers if not file.endswith(RUN_FILES)]
    photos = sum(map(is_photo, files))
    only_figures = photos <= MOST_FIGURES and (tables or containers) and not _takes_photos(options)
    if photos and not only_figures and not (shards and _holds_inputs(Path(files[shards[0]]))):
        return read_folder(folder, files, options)
    if found := list(filter(part_in_path, containers)):
        return arrays.read_arrays(name, [(Path(files[f]), part_in_path(f)) for f in found], options)
    if tables := [file for file in tables if not is_submission(file)]:
        return _read_table_files(folder, parquet if shards else tables, options)
    if len(containers) == 1:
        return arrays.read_arrays(name, [(Path(files[containers[0]]), None)], options)
    if len(wrapped := [child for child in inside if child.is_dir()]) == 1:
        return replace(_read_path(wrapped[0], options), name=name)
    held = listing([child.name for child in inside]) or "nothing"
    packed = any(child.suffix.lower() in ARCHIVES for child in inside)
    raise ValueError(f"{folder} holds {held}, and no photos; {'unpack that' if packed else TAKES}")


def _takes_photos(options: Options) -> bool:
    return options.spec is not None and options.spec.is_image


def _holds_inputs(path: Path) -> bool:
    opened = table.open_table(path)
    return any(map(opened.holds_lists, range(len(opened.header))))


def _read_table_files(folder: Path, files: list[str], options: Options) -> Dataset:
    """One table, the numbered shards of one, or several whose paths say which split they hold."""
    split_of = {file: part_in_path(file) for file in files}
    if are_shards([Path(file) for file in files]):
        split_of = dict.fromkeys(files, "train")
    found = [(file, part) for part in PARTS for file in files if split_of[file] == part]
    homes = {"/".join(p for p in file.split("/")[:-1] if not part_named(p)) for file, _ in found}
    if len(homes) > 1:
        raise ValueError(f"{folder} holds several data sets, {listing(sorted(homes))}; give one")
    if "train" not in split_of.values():
        raise ValueError(
            f"{folder} holds {listing(files)}; give one table, or name them train and test"
        )
    data = read_tables(folder.resolve().name, [(folder / file, p) for file, p in found], options)
    skipped = [f"Skipped {file}, which names no split." for file in files if not split_of[file]]
    return replace(data, notes=(*skipped, *data.notes))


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
