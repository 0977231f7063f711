"""From the paths that `shoal probe` is given to one data set for each model."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from shoal.data.dataset import PARTS, Dataset
from shoal.data.load import check_exists, load_with
from shoal.data.readers.arrays import read_arrays
from shoal.data.readers.names import are_shards
from shoal.data.readers.options import Options
from shoal.data.splits import Splitter
from shoal.data.survey import surveyed
from shoal.text import listing
from shoal.workflows.probe_files import File, array_files_in, by_name, examined, is_array_file

NUMBER_AFTER_SPLIT = re.compile(r"(train|val|test)[a-z_-]*\d", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """One model's embeddings. Without `files`, the name is read as any command reads it."""

    name: str
    files: Sequence[File] = ()

    def load(self, options: Options, splitter: Splitter) -> Dataset:
        if not self.files:
            return replace(load_with(self.name, options, splitter), name=self.name)
        roles = {f.path: f.role for f in self.files if f.role and f.rows is not None}
        data = read_arrays(self.name, [(f.path, f.part) for f in self.files], options, roles)
        data = data.saying(f"Files: {listing([f.path for f in self.files if f.role], 6)}.")
        return splitter.with_test_split(surveyed(data, options.tasks))


def sources(names: Sequence[str], options: Options) -> list[Source]:
    """In the order of the names. Mistakes show now, not after the hours that probing may take."""
    for name in names:
        check_exists(name)
    files = {name: _files_named(Path(name).expanduser(), options) for name in names}
    named = [file for some in files.values() for file in some]
    if shards := _shards(named):
        raise ValueError(
            f"{listing(shards)} could be shards of one split, or different models; join shards "
            "into one file, or put each model's number before the split, as in run1_train"
        )
    found: dict[object, Source] = {}
    lone = []  # files whose model has no other
    for name, some in files.items():
        if not some:
            found[name] = Source(name)
        for file in some:
            if file.role == "X" and file.model not in found:
                splits = _splits(file, named, options)
                found[file.model] = _source(name, splits, named, options)
                if len(splits) == 1:
                    lone.append(file)
    _check_unrelated(lone)
    if not found:
        raise ValueError(
            f"there are no embeddings in {listing(names)}; give the files with a row of numbers "
            "for each input, and shoal finds the labels beside them"
        )
    return list(found.values())


def _check_unrelated(files: Sequence[File]) -> None:
    """Neither train_50k and test_10k nor dino and dino_test are likely to be two models."""
    for test in (file for file in files if file.split != "train"):
        for other in files:
            if other.part == "train" or (other.part is None and other.words == test.words):
                raise ValueError(
                    f"{other.path} and {test.path} could be two splits of one model; if so, put "
                    "them in one folder and name them alike, as dino_train and dino_test, and if "
                    "not, take the splits out of their names"
                )


def _files_named(path: Path, options: Options) -> list[File]:
    """A file of arrays, or those of a folder with several models. Others are left to `load`."""
    if is_array_file(path):
        file = examined(path, options)
        return [file] if file.role or file.rows is not None else []
    if not path.is_dir():
        return []
    paths = list(array_files_in(path))
    if any({file.name, file.stem} & set(options.ignore) for file in paths):
        return []
    files = _readable(paths, options)
    inputs = [file for file in files if file.role == "X"]
    labelled = {(file.split, file.rows) for file in files if file.role == "y"}
    trained = [file for file in inputs if file.split == "train"]
    models = [file for file in trained if file.rows is None or (file.split, file.rows) in labelled]
    return inputs if len(models) > 1 and not _shards(inputs) else []


def _readable(paths: Iterable[Path], options: Options) -> list[File]:
    """A file that nobody named may be anything, such as a model's weights."""
    files = []
    for path in paths:
        with suppress(ValueError):
            files.append(examined(path, options))
    return files


def _shards(files: Sequence[File]) -> list[Path]:
    """Files that are numbered as train_0 and train_1 are."""
    alike = defaultdict(set)
    for file in files:
        if file.role == "X" and file.part and NUMBER_AFTER_SPLIT.search(file.path.stem):
            alike[re.sub(r"\d+", "", str(file.path))].add(file.path)
    series = (sorted(paths) for paths in alike.values() if len(paths) > 1)
    return next(filter(are_shards, series), [])


def _beside(file: File) -> list[Path]:
    """The files of its kind in its home, spelt as its own path is."""
    folder = file.path.parent
    if folder.resolve() != file.home:
        folder = folder.parent if folder.parent.resolve() == file.home else file.home
    return [path for path in array_files_in(folder) if path.suffix == file.path.suffix]


def _splits(file: File, named: Sequence[File], options: Options) -> list[File]:
    """The model's files that were named or, if that is only one, all of them."""
    splits = {f.path.resolve(): f for f in named if f.role == "X" and f.model == file.model}
    if len(splits) == 1 and file.part:
        for path in _beside(file):
            if by_name(path).words == file.words:
                other = examined(path, options)
                if other.role == "X" and other.model == file.model:
                    splits.setdefault(path.resolve(), other)
    return sorted(splits.values(), key=lambda each: PARTS.index(each.split))


def _source(typed: str, splits: list[File], named: Sequence[File], options: Options) -> Source:
    first = splits[0]
    name = typed if Path(typed).expanduser() == first.path else str(first.path)
    if len(splits) > 1 and by_name(first.path).part:
        parts = ",".join(str(split.part) for split in splits)
        name = re.sub("(?i)(.*)train(ing)?", rf"\1{{{parts}}}", name)
    if first.rows is None:
        return Source(name, splits if len(splits) > 1 else ())
    beside = [file for file in _readable(_beside(first), options) if file.rows is not None]
    labels = [file for split in splits for file in _labels(split, beside, named)]
    if not labels:
        stem = f"{first.part}_labels" if first.part else "labels"
        raise ValueError(
            f"{first.path} has no labels beside it; save them, as numbers or with .astype(str), in "
            f"{first.path.with_stem(stem)}, or name their file with --label, less its suffix"
        )
    return Source(name, [*splits, *labels, *(file for file in beside if file.role is None)])


def _labels(inputs: File, beside: Sequence[File], named: Sequence[File]) -> list[File]:
    """Its file of labels, if any: one that was named, or else the one that is named most alike."""
    models = [file for file in (*beside, *named) if file.role == "X"]
    homes = {file.home for file in named if file.role == "X"}
    given = [file for file in named if file.home == inputs.home or file.home not in homes]

    def may_be_its_own(file: File) -> bool:
        is_for_another = not file.is_named_for(inputs) and any(map(file.is_named_for, models))
        return file.role == "y" and file.split == inputs.split and not is_for_another

    def likeness(file: File) -> int:
        return len(file.words) if file.is_named_for(inputs) else -1

    found = list(filter(may_be_its_own, given)) or list(filter(may_be_its_own, beside))
    most = max(map(likeness, found), default=0)
    best = list({file.path.resolve(): file for file in found if likeness(file) == most}.values())
    if len(best) > 1:
        raise ValueError(
            f"the labels of {inputs.path} could be in {listing([file.path for file in best])}; "
            f"choose one, as with --label {shlex.quote(best[0].path.stem)}"
        )
    return best
