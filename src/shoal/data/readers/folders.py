"""Folders of photos: a folder for each class, or a table of labels, perhaps under splits."""

import os
import unicodedata
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from shoal.data.dataset import Dataset
from shoal.data.readers.joining import Entry, join
from shoal.data.readers.names import PART_WORDS, children, files_under, part_named
from shoal.data.readers.options import Options
from shoal.data.readers.photos import Listing, read_photos
from shoal.data.readers.sheets import SUFFIXES as SHEET_SUFFIXES
from shoal.inputs.images import SUFFIXES, Photo
from shoal.text import listing

Splits = dict[str, list[str]]  # each part's photos, by their paths under the root


def is_photo(path: str) -> bool:
    return path[path.rfind(".") :].lower() in SUFFIXES


def only_folder_in(folder: Path) -> Path | None:
    """The one folder that an archive was unpacked into, unless labels lie beside it."""
    inside = children(folder)
    folders = [child for child in inside if child.is_dir()]
    return folders[0] if len(folders) == 1 and not any(map(_is_label_table, inside)) else None


def read_folder(root: Path, options: Options) -> Dataset | None:
    """None if the folder has no photos."""
    prefix = len(str(root / "x")) - 1 if root.parts else 2
    files = {path[prefix:].replace(os.sep, "/"): path for path in files_under(root)}
    if not (photos := list(filter(is_photo, files))):
        return None
    tables = list(filter(_is_label_table, children(root)))
    splits = _splits(root, photos, bool(tables))
    entries, notes = _by_folders(splits), list[str]()
    if tables and (options.label or not _has_classes(entries)):
        entries = _by_tables(tables, splits, options, notes)
        for table in tables:
            files.pop(table.name, None)
    else:
        _refuse_rival_labels(tables, splits["train"], entries, options)
    parts = {}
    for part, names in splits.items():
        if kept := [name for name in names if name in entries]:
            labels, groups = zip(*(entries[name] for name in kept), strict=True)
            paths: list[Photo] = [files[name] for name in kept]
            parts[part] = Listing(paths, kept, list(labels), list(groups) if any(groups) else [])
    _check_classes(root, parts)
    if skipped := [name for name in files if name not in entries]:
        notes.append(
            f"Skipped {len(skipped):,} files that are not labelled photos: {listing(skipped)}."
        )
    if options.spec and "test" in parts:  # nothing else will be scored, or need be decoded
        parts, notes = {"train": parts["test"]}, [*notes, "Scoring the test split."]
    return read_photos(root.resolve().name, parts, options, notes)


def _is_label_table(path: Path) -> bool:
    return path.suffix.lower() in SHEET_SUFFIXES and "submission" not in path.name.lower()


def _splits(root: Path, photos: list[str], has_table: bool) -> Splits:
    """A folder named "train" may also be a class: then it has no folders or table of classes."""
    tops, inside = defaultdict(list), defaultdict(set)
    for name in photos:
        top, *rest = name.split("/")
        tops[top if rest else ""].append(name)
        inside[top].update(rest[:-1][:1])
    named = {top: part for top in tops if (part := part_named(top))}
    nested = any(inside[top] for top in named)
    only_parts = all(top.lower() in PART_WORDS for top in tops if top) and named
    if only_parts and len(named) == 1 and (nested or has_table):
        return {"train": tops[min(named)]}
    if not (only_parts or (len(named) > 1 and (nested or has_table))):
        if any(inside[a] & inside[b] for a in named for b in tops if a != b):
            raise ValueError(
                f"the folders in {root} look like splits; name them train, val and test"
            )
        return {"train": photos}
    if "train" not in named.values() or len(set(named.values())) < len(named):
        raise ValueError(f"{root} has {', '.join(named)}; keep one train, and one val or test")
    return {named[top]: tops[top] for top in sorted(named, key=lambda top: named[top] != "train")}


def _by_folders(splits: Splits) -> dict[str, Entry]:
    """A photo's class is its first folder that names no split."""
    entries = {}
    for names in splits.values():
        paths = [name.split("/")[:-1] for name in names]
        depth = 0  # an archive may have unpacked into seg_train/seg_train/
        while _one_split_folder(paths, depth):
            depth += 1
        for name, path in zip(names, paths, strict=True):
            if len(path) > depth:  # macOS spells accented letters with other code points
                entries[name] = unicodedata.normalize("NFC", path[depth]), ""
    return entries


def _one_split_folder(paths: list[list[str]], depth: int) -> bool:
    folders = {"".join(path[depth : depth + 1]) for path in paths}
    return len(folders) == 1 and bool(part_named(folders.pop()))


def _has_classes(entries: dict[str, Entry]) -> bool:
    return len(set(entries.values())) > 1


def _by_tables(
    tables: list[Path], splits: Splits, options: Options, notes: list[str]
) -> dict[str, Entry]:
    """A table is for the split that it names, or else for train and any others that it covers."""
    named, entries = defaultdict(list), dict[str, Entry]()
    for table in tables:
        named[part_named(table.stem) if len(splits) > 1 or len(tables) > 1 else None].append(table)
    if "train" not in named:
        named["train"] = named.pop(None, [])
    for part in (part for part in splits if named[part]):
        if len(named[part]) > 1:
            raise ValueError(f"the labels could be in {listing(named[part])}; keep one there")
        (table,) = named[part]
        covered = [] if part_named(table.stem) else [p for p in splits if not named[p]]
        others = [name for other in covered for name in splits[other]]
        found, problems = join(table, splits[part] + others, set(others), options)
        if problems and not (options.skip_bad and found):
            raise ValueError(f"{table} has {'; and '.join(problems)}; mend it, or add --skip-bad")
        notes += [f"Skipped {problem}." for problem in problems]
        entries |= found
    return entries


def _refuse_rival_labels(
    tables: list[Path], names: list[str], entries: dict[str, Entry], options: Options
) -> None:
    """Folders such as part1 and part2 are not classes if a table sorts their photos otherwise."""
    for table in tables:
        pairs = set()
        with suppress(ValueError):  # then it is no table of labels
            found, _ = join(table, names, (), options)
            pairs = {
                (entries[name][0], label) for name, (label, _) in found.items() if name in entries
            }
        if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
            raise ValueError(
                f"the folders and {table} label the photos differently; "
                "name the table's column with --label, or move the table away"
            )


def _check_classes(root: Path, parts: dict[str, Listing]) -> None:
    if "train" not in parts:
        raise ValueError(
            f"{root} has photos but no labels; put them in a folder for each class, "
            "or add a CSV file with their names and labels"
        )
    for part, listed in parts.items():
        if extra := sorted(map(str, set(listed.labels) - set(parts["train"].labels))):
            raise ValueError(
                f"{root}: {part} has classes that train lacks: {listing(extra, 20)}; "
                "rename or remove them, or add training photos"
            )
