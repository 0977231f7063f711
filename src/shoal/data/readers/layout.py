"""What the folders above each photo say: its split, and its class."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from shoal.data.readers.names import part_called, part_named

BATCH = re.compile(r"(part|batch|shard|chunk|fold|volume|images?)[ _-]*\d+", re.IGNORECASE)

Folder = tuple[str, ...]


def folder_of(name: str) -> Folder:
    return tuple(name.split("/")[:-1])


class Layout:
    """Reads the `folders` that hold photos under `root`.

    `has_tables` is a hint for flat ones. With `deeper`, the classes are one level further down.
    """

    def __init__(
        self, root: Path, folders: Collection[Folder], has_tables: bool, deeper: bool
    ) -> None:
        self.root, self.has_tables = root, has_tables
        self._children: dict[Folder, set[str]] = defaultdict(set)
        for folder in folders:
            for depth, name in enumerate(folder):
                self._children[folder[:depth]].add(name)
        self._splits: dict[Folder, dict[str, str]] = {}
        self.split_folders: dict[str, None] = {}  # their names, in order
        walked = {folder: self._walk(folder) for folder in folders}
        self.split_of = {folder: split for folder, (split, _) in walked.items()}
        self.class_of: dict[Folder, str] = {}
        self.repeated: set[str] = set()  # folders that lie inside every class
        trained = "train" if "train" in self.split_of.values() else None
        known: set[str] = set()
        for split in sorted(set(self.split_of.values()), key=lambda split: split != trained):
            rests = {folder: rest for folder, (s, rest) in walked.items() if s == split}
            found, repeated = _classes(rests, known, deeper)
            self.repeated = self.repeated if known else repeated
            names = set(found.values())
            # A lone folder such as val/images is no class, unless training has it too.
            if len(names) > 1 or names <= known or not known:
                self.class_of |= found
            known = known or names

    def _walk(self, folder: Folder) -> tuple[str | None, Folder]:
        """Its split, and the names that are left."""
        split = None
        rest: list[str] = []
        for depth, name in enumerate(folder):
            parent = folder[:depth]
            if parent not in self._splits:
                self._splits[parent] = self._splits_under(parent, split)
            if name in self._splits[parent]:
                split = self._splits[parent][name]
                self.split_folders[name] = None
                at_root = self._splits[()]
                if name in at_root and folder[0] not in at_root and depth + 1 < len(folder):
                    rest = []  # a second copy of the splits, as some archives hold
            else:
                rest.append(name)
        return split, tuple(rest)

    def _splits_under(self, parent: Folder, inside: str | None) -> dict[str, str]:
        """Which children are splits. A train may also be a vehicle, among other classes."""
        below = {
            name: self._children.get((*parent, name), set()) for name in self._children[parent]
        }
        named = {name: part for name in below if (part := part_named(name))}
        several = len(set(named.values())) > 1
        plain = {name: part for name, part in named.items() if part_called(name)}
        # A name such as my_train counts only among its like: not beside train, nor among classes.
        among_classes = len(named) < len(below) and not any(below[name] for name in named)
        if (not several and len(below) > 1) or among_classes:
            named = plain
        named = {n: part for n, part in named.items() if n in plain or part not in plain.values()}
        several = len(set(named.values())) > 1
        others = [name for name in below if name not in named]
        if not others:  # all are splits, or an archive unpacked into train/train
            return named if several or inside in (None, *named.values()) else {}
        if inside or not named:
            return {}
        if not any(below[name] for name in named) and not (several and self.has_tables):
            # Among classes, only photos to be tested come without labels.
            to_test = {name: part for name, part in plain.items() if part == "test"}
            return {} if "train" in named.values() or len(others) < 2 else to_test
        if set(named.values()) == {"train"} and all(below[name] for name in others):
            if any(below[a] & below[b] for a in named for b in others):
                raise ValueError(
                    f"the folders in {self.root.joinpath(*parent)} look like splits; "
                    "name them train, val and test"
                )
            return {}
        return named


def _classes(
    rests: Mapping[Folder, Folder], known: set[str], deeper: bool
) -> tuple[dict[Folder, str], set[str]]:
    """The first folder that tells a split's photos apart, and is not one of their batches.

    Also the folders that all those classes hold, if there are several: they might be the classes.
    """
    depth = 0
    while _at(rests.values(), depth + 1):
        names = _at(rests.values(), depth)
        wraps = len(names) == 1 and not names & known
        batches = all(map(BATCH.fullmatch, names)) and len(_at(rests.values(), depth + 1)) > 1
        if not (wraps or batches):
            break
        depth += 1
    depth += 1 if deeper else 0
    inside: dict[Folder, set[str]] = defaultdict(set)
    for rest in rests.values():
        inside[rest[depth : depth + 1]].update(rest[depth + 1 : depth + 2])
    repeated = _at(rests.values(), depth + 1).intersection(*(v for top, v in inside.items() if top))
    # macOS spells accented letters with other code points.
    deep_enough = {folder: rest[depth] for folder, rest in rests.items() if len(rest) > depth}
    classes = {folder: unicodedata.normalize("NFC", name) for folder, name in deep_enough.items()}
    return classes, repeated if len(repeated) > 1 else set()


def _at(rests: Iterable[Folder], depth: int) -> set[str]:
    return {rest[depth] for rest in rests if len(rest) > depth}
