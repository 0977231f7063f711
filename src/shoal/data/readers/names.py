"""What the names of files, folders, arrays and columns say."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from shoal.checks import check_choice

PART_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "eval", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "icon\r")
LABELS = ("label", "labels", "fine_label", "class", "target", "category", "y")
IDS = re.compile(
    r"|#|(.*[ _])?id|imageid|idx|index|unnamed: \d+|__index_level_\d+__|file_?(name)?|path"
)


def is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in LITTER


def children(folder: Path) -> list[Path]:
    """What a folder holds, without litter."""
    kept = (path for path in folder.iterdir() if not is_litter(path.name))
    return sorted(kept, key=lambda path: natural(path.name))


def files_under(folder: Path) -> Iterator[str]:
    """The paths of all files at any depth, in natural order. Links are followed, but once."""
    seen = set()
    for root, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        if (real := os.path.realpath(root)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted((f for f in folders if not is_litter(f)), key=natural)
        yield from (root + os.sep + f for f in sorted(files, key=natural) if not is_litter(f))


def _raise(error: OSError) -> None:
    raise error


def natural(text: str) -> list[Any]:
    """A sorting key by which 2 comes before 10."""
    pieces: list[Any] = re.split("([0-9]{1,30})", text)
    pieces[1::2] = map(int, pieces[1::2])
    return [pieces, text]


def words(name: str) -> list[str]:
    """Both trainLabels and train_labels are ["train", "labels"]."""
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def part_named(name: str) -> str | None:
    """The split that a name mentions."""
    return next((PART_WORDS[word] for word in words(name) if word in PART_WORDS), None)


def column_named(header: Sequence[str], name: str, option: str) -> int:
    folded = [column.casefold() for column in header]
    if name not in header and name.casefold() not in folded:
        check_choice(option, name, header)
    return header.index(name) if name in header else folded.index(name.casefold())


def label_column(header: Sequence[str], wanted: str | None) -> int | None:
    """The column that is `wanted`, or else the one with a label's usual name."""
    if wanted is not None:
        return column_named(header, wanted, "--label")
    folded = [column.casefold() for column in header]
    usual = [name for name in LABELS if name in folded and not (name == "y" and "x" in folded)]
    if len(usual) > 1 and usual[0] not in LABELS[:3]:
        raise ValueError(f"the labels could be in {' or '.join(usual)}; choose with --label")
    return folded.index(usual[0]) if usual else None


def as_written(labels: Sequence[Any]) -> np.ndarray:
    """Integers if all are plainly so, as 7 or all as 7.0; otherwise the text: 007 is not 7."""
    texts = list(map(str, labels))
    distinct = set(texts)
    for zeros in ("", r"[.,]0+"):
        if all(re.fullmatch(f"(0|-?[1-9][0-9]{{0,17}}){zeros}", text) for text in distinct):
            numbers = {text: int(re.split("[.,]", text)[0]) for text in distinct}
            return np.array(list(map(numbers.get, texts)))
    return np.array(texts)
