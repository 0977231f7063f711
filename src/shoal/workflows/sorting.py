"""Copying photos into a folder for each label. Nothing is ever replaced."""

import filecmp
import os
import re
import shutil
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import count, takewhile
from pathlib import Path

from shoal.files import errors_naming
from shoal.text import inert

REJECTED = "_rejected"  # the folder of the photos that got no label
LONGEST_NAME = 200  # bytes; file systems allow 255
FORBIDDEN = re.compile(r'[<>:"/\\|?*]|^[. ]|[. ]$')  # on some system; a first dot hides a folder
DEVICES = re.compile(r"(?i)(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\..*)?")


class Sorter:
    """A second photo of one name becomes "name (2)". One that is there already is left alone."""

    def __init__(self, root: Path, classes: Sequence[object]) -> None:
        if root.exists() and not root.is_dir():
            raise ValueError(f"--sort-into takes a folder, but {root} is a file")
        self.root, self.folders = root, folder_names(classes)
        self.copied = self.there_already = 0
        self._sources: set[str] = set()
        # For each wanted path: the files that earlier runs put there, and the paths after those.
        self._places: dict[Path, tuple[list[Path], Iterator[Path]]] = {}

    def add(self, photo: Path, label: int | None) -> None:
        """`label` is a position in the classes, or None for a photo that was rejected."""
        if (source := os.path.realpath(photo)) in self._sources:
            return
        self._sources.add(source)
        wanted = self.root / (REJECTED if label is None else self.folders[label]) / photo.name
        if wanted not in self._places:
            wanted.parent.mkdir(parents=True, exist_ok=True)
            taken = takewhile(os.path.lexists, _numbered(wanted))
            self._places[wanted] = [path for path in taken if path.is_file()], _numbered(wanted)
        earlier, paths = self._places[wanted]
        if same := next((p for p in earlier if filecmp.cmp(photo, p, shallow=False)), None):
            earlier.remove(same)
            self.there_already += 1
            return
        for path in paths:
            if _copied(photo, path):
                self.copied += 1
                return


def folder_names(classes: Sequence[object]) -> list[str]:
    """A name for each that is allowed on every system, and differs from the rest in any case."""
    labels = [str(label) for label in classes]
    names = [_allowed(label) for label in labels]
    taken = {REJECTED}
    # A label that needed no change has the first claim to its name.
    for i in sorted(range(len(names)), key=lambda i: names[i] != labels[i]):
        name, number = names[i], 1
        while _folded(names[i]) in taken:
            number += 1
            names[i] = f"{name} ({number})"
        taken.add(_folded(names[i]))
    return names


def _allowed(label: str) -> str:
    name = inert(label).encode()[:LONGEST_NAME].decode(errors="ignore")
    name = FORBIDDEN.sub("_", name)
    return f"_{name}" if not name or DEVICES.fullmatch(name) else name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_stem(f"{path.stem} ({number})") for number in count(2))


def _copied(source: Path, target: Path) -> bool:
    """False if the target exists. A copy that fails half-way is removed."""
    try:
        target.touch(exist_ok=False)
    except FileExistsError:
        return False
    try:
        with errors_naming(target):
            shutil.copy2(source, target)
    except BaseException:
        target.unlink()
        raise
    return True
