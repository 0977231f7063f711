"""Folders of photos: a folder for each class, or a table of labels, perhaps under splits."""

import os
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path

from shoal.data.dataset import Dataset
from shoal.data.images import SUFFIXES
from shoal.data.names import (
    PART_WORDS,
    children,
    column_named,
    files_under,
    label_column,
    part_named,
)
from shoal.data.options import Options
from shoal.data.photos import Listing, read_photos
from shoal.data.sheets import SUFFIXES as SHEET_SUFFIXES
from shoal.data.sheets import open_sheet
from shoal.text import listing


def is_photo(path: str) -> bool:
    return path[path.rfind(".") :].lower() in SUFFIXES


def read_folder(root: Path, options: Options) -> Dataset | None:
    """None if the folder has no photos."""
    prefix = len(str(root / "x")) - 1 if root.parts else 2
    files = {path[prefix:].replace(os.sep, "/"): path for path in files_under(root)}
    photos = [name for name in files if is_photo(name)]
    if not photos:
        return None
    tables = [root / name for name in files if "/" not in name and _is_label_table(name)]
    notes: list[str] = []
    parts = {}
    for part, (base, names) in _splits(root, photos, bool(tables)).items():
        inside = [name[len(base) :] for name in names]
        own = [table for table in tables if part_named(table.stem) == part] or (
            [table for table in tables if not part_named(table.stem)] if part == "train" else []
        )
        classes = {name.partition("/")[0] for name in inside if "/" in name}
        if own and len(classes) < 2:
            parts[part] = _by_table(own, names, options, notes)
        elif classes:
            parts[part] = _by_folder(base, names)
        elif part == "train":
            raise ValueError(
                f"{root / base} has photos but no labels; put them in a folder for each class, "
                "or add a CSV file with their names and labels"
            )
    _check_classes(root, parts)
    used = {name for listed in parts.values() for name in listed.names}
    if (
        skipped := [name for name in files if name not in used and root / name not in tables]
        if len(used) < len(files)
        else []
    ):
        notes.append(
            f"Skipped {len(skipped):,} files that are not labelled photos: {listing(skipped)}."
        )
    if options.shape:  # only one part will be scored
        parts = {"train": parts.get("test") or parts.get("val") or parts["train"]}
    for listed in parts.values():
        listed.photos = [files[name] for name in listed.names]
    return read_photos(root.resolve().name, parts, options, notes)


def _is_label_table(name: str) -> bool:
    return Path(name).suffix.lower() in SHEET_SUFFIXES and "submission" not in name.lower()


def _splits(root: Path, photos: list[str], has_table: bool) -> dict[str, tuple[str, list[str]]]:
    """For each part, its folder and its photos. A folder named "train" may also be a class."""
    tops = defaultdict(list)
    for name in photos:
        tops[name[: name.find("/") + 1]].append(name)
    named = {top: PART_WORDS[top[:-1].lower()] for top in tops if top[:-1].lower() in PART_WORDS}
    only_parts = len(named) == len(tops.keys() - {""})
    nested = any(name.count("/") > 1 for top in named for name in tops[top])
    if "train" not in named.values() and named and only_parts and nested:
        if len(named) > 1:
            raise ValueError(f"{root} has {' and '.join(named)}, but no train folder")
        named = dict.fromkeys(named, "train")
    if "train" not in named.values() or not (
        only_parts or (len(named) > 1 and (nested or has_table))
    ):
        return {"train": ("", photos)}
    if len(set(named.values())) < len(named):
        raise ValueError(f"{root} has two folders for one split, among {', '.join(named)}")
    return {
        named[top]: (top, tops[top]) for top in sorted(named, key=lambda t: named[t] != "train")
    }


def _by_folder(base: str, names: list[str]) -> Listing:
    listed = Listing(names=[name for name in names if "/" in name[len(base) :]])
    folders = [name[len(base) : name.index("/", len(base))] for name in listed.names]
    # macOS spells accented letters in file names with other code points than Linux does.
    spelling = {folder: unicodedata.normalize("NFC", folder) for folder in set(folders)}
    listed.labels = [spelling[folder] for folder in folders]
    return listed


def _by_table(tables: list[Path], names: list[str], options: Options, notes: list[str]) -> Listing:
    """Join photos and labels on whichever column holds the photos' names or ids."""
    if len(tables) > 1:
        raise ValueError(f"the labels could be in {' or '.join(map(str, tables))}; keep one there")
    known = defaultdict(set)
    for name in names:
        for form in {name, name.partition("/")[2], name.rpartition("/")[2]} - {""}:
            known[_id(form)].add(name)
            known[_id(form.rpartition(".")[0])].add(name)
    with open_sheet(tables[0]) as sheet:
        header, rows = sheet.header, list(sheet.rows)
    label = label_column(header, options.label)
    others = [i for i in range(len(header)) if i != label and (header[i] or len(header) == 2)]
    key = max(others, key=lambda i: len({_id(cells[i]) for _, cells in rows} & known.keys()))
    if label is None and len(others) != 2:
        raise ValueError(f"{tables[0]} has columns {', '.join(header)}; choose one with --label")
    label = sum(others) - key if label is None else label
    group = None if options.group is None else column_named(header, options.group, "--group")
    found: dict[str, list[str]] = {}
    orphans = []
    for line, cells in rows:
        matches, where = (
            known.get(_id(cells[key]), set()),
            f"{tables[0]}, line {line}: {cells[key]}",
        )
        if len(matches) > 1:
            raise ValueError(f"{where} could be {' or '.join(sorted(matches))}")
        if not matches:
            orphans.append(cells[key])
        elif cells[label].strip():
            earlier = found.setdefault(min(matches), cells)
            if earlier[label].strip() != cells[label].strip():
                raise ValueError(f"{where} has two labels, {earlier[label]} and {cells[label]}")
    unlabelled = [name for name in names if name not in found]
    problems = [f"rows without a photo: {listing(orphans, 20)}"] * bool(orphans)
    problems += [f"photos without a label: {listing(unlabelled, 20)}"] * bool(unlabelled)
    if problems and not (options.skip_bad and found):
        raise ValueError(f"{tables[0]} has {'; and '.join(problems)}; mend it, or add --skip-bad")
    notes += [f"Skipped {problem}." for problem in problems]
    kept = [name for name in names if name in found]
    groups = [] if group is None else [found[name][group].strip() for name in kept]
    return Listing([], kept, [found[name][label].strip() for name in kept], groups)


def _id(text: str) -> str:
    """Spreadsheets drop leading zeros, and Windows writes paths its own way."""
    text = unicodedata.normalize("NFC", text.strip().replace("\\", "/").removeprefix("./"))
    return text.lstrip("0") or "0" if text.isdecimal() else text.casefold()


def _check_classes(root: Path, parts: dict[str, Listing]) -> None:
    trained = Counter(parts["train"].labels)
    for part, listed in parts.items():
        if extra := sorted(map(str, set(listed.labels) - trained.keys())):
            raise ValueError(
                f"{root}: {part} has classes that train lacks: {listing(extra, 20)}; "
                "rename or remove them, or add training photos"
            )


def only_folder_in(folder: Path) -> Path | None:
    """The one folder that an archive was unpacked into, if it has folders of its own."""
    folders = [child for child in children(folder) if child.is_dir()]
    alone = len(folders) == 1 and not any(_is_label_table(c.name) for c in children(folder))
    return folders[0] if alone else None
