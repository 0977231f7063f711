"""What the names of files, folders, arrays and columns say."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from shoal.checks import check_choice
from shoal.text import quoted

PART_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "eval", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Words that may stand beside a split's in its name, as in train_images or PublicTest.
FILLERS = {"image", "images", "img", "imgs", "photos", "set", "data", "split", "public", "private"}
LITTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "__pycache__", "icon\r")
LABELS = ("label", "labels", "fine_label", "class", "target", "category", "y")
SPLIT_COLUMNS = {
    "split",
    "splits",
    "set",
    "subset",
    "usage",
    "partition",
    "mode",
    "phase",
    "dataset",
}
TRUTHS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
IDS = re.compile(r"|#|idx|index|unnamed: \d+|__index_level_\d+__|file_?(name)?|path|no\.")
WORDS, HUMPS = re.compile("[a-z]+"), re.compile("(?<=[a-z])(?=[A-Z])")
GLUED = re.compile("(train(?:ing)?|test|val(?:id)?)(?=set|data|image|img|feat|label)")
NUMBERS = re.compile("([0-9]{1,30})")
ID_WORDS = {"id", "uid", "uuid", "guid"}


def is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in LITTER


def is_submission(file: str) -> bool:
    """A competition's example of an answer, whose labels are made up."""
    return "submission" in Path(file).name.lower()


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
    pieces: list[Any] = NUMBERS.split(text)
    pieces[1::2] = map(int, pieces[1::2])
    return [pieces, text]


def words(name: str) -> list[str]:
    """Each of trainLabels, train_labels and trainlabels is ["train", "labels"]."""
    return WORDS.findall(_spaced(name))


def words_and_numbers(name: str) -> list[str]:
    """In any alphabet, so that they tell names apart: resnet50 is ["resnet", "50"]."""
    return re.findall(r"[^\W\d_]+|\d+", _spaced(name))


def _spaced(name: str) -> str:
    return GLUED.sub(r"\1 ", HUMPS.sub(" ", name).lower())


def part_named(name: str) -> str | None:
    """The split that a name mentions."""
    return next((PART_WORDS[word] for word in words(name) if word in PART_WORDS), None)


def part_in_path(path: str) -> str | None:
    """The split that a file's own name mentions, or else the nearest folder's."""
    return next(filter(None, map(part_named, reversed(path.split("/")))), None)


def part_called(name: str) -> str | None:
    """The split that a name is, and does not only mention: test_images, but not test_tube."""
    return part_named(name) if set(words(name)) <= PART_WORDS.keys() | FILLERS else None


def are_shards(paths: Sequence[Path]) -> bool:
    """Whether files are numbered pieces of one whole: train_0 and train_1, but not resnet50."""
    pieces = [NUMBERS.split(path.name) for path in paths]
    if len({(path.parent, *each[::2]) for path, each in zip(paths, pieces, strict=True)}) > 1:
        return False
    counted = (sorted(map(int, each)) for each in zip(*(p[1::2] for p in pieces), strict=True))
    in_turn = [list(range(first, first + len(paths))) for first in (0, 1)]
    return len(paths) == 1 or any(numbers in in_turn for numbers in counted)


def is_id(name: str) -> bool:
    """Whether a column holds ids by its name alone, as PatientID and id_code do."""
    said = words(name)
    return bool(IDS.fullmatch(name.casefold()) or ID_WORDS & {*said[:1], *said[-1:]})


def may_be_id(name: str) -> bool:
    """Whether it does if its values are all different whole numbers."""
    last = "".join(words(name)[-1:])
    glued = last.endswith("id") and len(last) > len("lipid")
    return glued or last in ("rowid", "no", "nr", "num", "number", "index", "idx", "key")


def may_give_splits(name: str) -> bool:
    return bool(SPLIT_COLUMNS & set(words(name)[-1:]) or part_named(name))


class SplitColumns(NamedTuple):
    columns: list[int]  # several if they agree, as is_train and is_test may
    splits: list[str]  # of each row


def split_columns(
    source: object, header: Sequence[str], columns: Mapping[int, Sequence[str]]
) -> SplitColumns | None:
    """Those of some columns, or arrays, that give the splits."""
    found = {i: splits_in(source, header[i], cells) for i, cells in columns.items()}
    giving = {i: splits for i, splits in found.items() if splits}
    if not giving:
        return None
    first = next(iter(giving.values()))
    if any(splits != first for splits in giving.values()):
        names = " or ".join(header[i] for i in giving)
        raise ValueError(f"{source}: the splits could be in {names}; leave one out with --ignore")
    return SplitColumns(list(giving), first)


def splits_in(source: object, name: str, values: Sequence[str]) -> list[str] | None:
    """Each row's split, if a column or an array gives them: as words, or as is_valid does."""
    distinct, said = set(values), words(name)
    meaning: dict[str, str | None] = {value: part_called(value) for value in distinct}
    flagged = part_called(" ".join(word for word in said if word != "is"))
    if flagged and said[0] == "is" and all(value.lower() in TRUTHS for value in distinct):
        other = "test" if flagged == "train" else "train"
        meaning = {value: flagged if TRUTHS[value.lower()] else other for value in distinct}
    if unclear := sorted(value for value, part in meaning.items() if part is None):
        if said in (["split"], ["partition"]) or (
            may_give_splits(name) and "train" in meaning.values()
        ):
            raise ValueError(
                f"{source}: {name} seems to give the splits, but has {quoted(unclear[0])}; "
                f"write train, val and test, or leave it out with --ignore {name}"
            )
        return None
    return [str(meaning[value]) for value in values]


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


def find_column(header: Sequence[str], name: str | None) -> int | None:
    """`column_named`, for a column that may be absent."""
    if name is None or name.casefold() not in map(str.casefold, header):
        return None
    return column_named(header, name, "")
