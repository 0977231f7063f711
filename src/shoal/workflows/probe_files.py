"""What one file of arrays is to `shoal probe`: whose it is, which split, and what it holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from shoal.data.readers.array_files import SUFFIXES, open_arrays
from shoal.data.readers.arrays import ROLES, inputs_among, role_of, same_kind
from shoal.data.readers.names import (
    PART_WORDS,
    children,
    part_called,
    part_named,
    words_and_numbers,
)
from shoal.data.readers.options import Options


@dataclass(frozen=True)
class File:
    path: Path
    home: Path  # its folder, or the one above a folder such as train/
    part: str | None  # the split that its path names
    words: tuple[str, ...]  # of its name, less the split's and, for labels, the word "labels"
    role: str | None = None  # "X" for inputs, "y" for labels alone
    rows: int | None = None  # if it is one nameless array, as an .npy file is

    @property
    def model(self) -> tuple[object, ...]:
        """The same for the files that hold one model's splits."""
        return (self.home, self.words, self.path.suffix) if self.part else (self.path.absolute(),)

    @property
    def split(self) -> str:
        return self.part or "train"

    def is_named_for(self, inputs: File) -> bool:
        """Both labels.npy and dino_labels.npy are for dino_features.npy."""
        return set(self.words) <= set(inputs.words)


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def by_name(path: Path) -> File:
    """As much as its path says."""
    said, folder = words_and_numbers(path.stem), path.parent.resolve()
    parts = [PART_WORDS[word] for word in said if word in PART_WORDS]
    others = tuple(word for word in said if word not in PART_WORDS)
    if not parts and (part := part_called(folder.name)):
        return File(path, folder.parent, part, others)
    return File(path, folder, parts[-1] if parts else None, others)


def examined(path: Path, options: Options) -> File:
    """With what it holds. Of a file of named arrays, only the names are read."""
    file = by_name(path)
    with open_arrays(path) as arrays:
        if list(arrays) != [path.stem] or path.suffix.lower() not in (".npy", ".pt", ".pth"):
            inputs = inputs_among(list(arrays))
            has_own_splits = len(set(map(part_named, inputs))) > 1
            part = None if has_own_splits else file.part
            return replace(file, part=part, role="X" if inputs else None)
        shape = arrays[path.stem]().shape
    file = replace(file, rows=shape[0] if shape else 0)
    if options.ignored_in([path.stem]) or same_kind([path.stem], options.group):
        return file
    is_column = shape[1:] in ((), (1,))
    others = tuple(word for word in file.words if ROLES.get(word) != "y")
    role = role_of(path.stem, loosely=True)
    says_labels = role == "y" or (role is None and is_column and others != file.words)
    if same_kind([path.stem], options.label) or (says_labels and not options.label):
        return replace(file, role="y", words=others)
    if role != "X" and (is_column or says_labels):
        return file
    return replace(file, role="X", part=file.part or _implied_part(file))


def _implied_part(file: File) -> str | None:
    """X.npy holds the training split if there is X_test.npy, but no X_train.npy."""
    beside = map(by_name, file.path.parent.glob(f"*{file.path.suffix}"))
    parts = {other.part for other in beside if other.words == file.words and other.part}
    return "train" if parts and "train" not in parts else None


def array_files_in(folder: Path) -> Iterator[Path]:
    """Also those in its folders of splits."""
    for child in children(folder):
        is_split = child.is_dir() and part_called(child.name)
        yield from filter(is_array_file, children(child) if is_split else [child])
