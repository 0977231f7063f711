"""A folder of photos, as one list of (file, label, split, group).

The folders give each photo a split and a class where they can. Tables that name the photos add to
that, and must not contradict it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from shoal.data.dataset import PARTS, Dataset
from shoal.data.readers import label_tables, names
from shoal.data.readers.joining import Joined, Joiner, UnclearError
from shoal.data.readers.layout import Layout, folder_of
from shoal.data.readers.options import Options
from shoal.data.readers.photos import Entry, read_photos
from shoal.data.readers.table import LABEL_SUFFIXES
from shoal.inputs.images import SUFFIXES
from shoal.text import listing, quoted

BY_FOLDERS, BY_SUBFOLDERS = "folder", "subfolder"  # as --label


@dataclass
class _Reading:
    """What is known so far, by each photo's path under the root."""

    splits: dict[str, str]
    folders: dict[str, str]  # the classes that those give
    labels: dict[str, str] = field(default_factory=dict)  # from tables
    groups: dict[str, str] = field(default_factory=dict)
    label_sources: list[str] = field(default_factory=list)
    split_sources: list[str] = field(default_factory=list)
    left_out: dict[str, None] = field(default_factory=dict)  # columns, in order
    orphans: list[str] = field(default_factory=list)  # rows without a photo
    listed: set[str] = field(default_factory=set)  # the photos whose split a table gives
    overruled: bool = False  # whether the user chose a table's labels over the folders
    notes: list[str] = field(default_factory=list)


def is_photo(path: str) -> bool:
    return path[path.rfind(".") :].lower() in SUFFIXES


def read_folder(root: Path, files: Mapping[str, str], options: Options) -> Dataset:
    """`files` has the paths of all that `root` holds, by their names under it."""
    photos = list(filter(is_photo, files))
    tables = _possible_tables(files, photos)
    folder = {photo: folder_of(photo) for photo in photos}
    has_tables = any(not name.lower().endswith(".txt") for name in tables)
    deeper = options.label_among([BY_SUBFOLDERS]) == BY_SUBFOLDERS
    layout = Layout(root, dict.fromkeys(folder.values()), has_tables, deeper)
    reading = _Reading(
        {photo: split for photo in photos if (split := layout.split_of[folder[photo]])},
        {photo: name for photo in photos if (name := layout.class_of.get(folder[photo]))},
    )
    if len(set(reading.splits.values())) > 1 or 0 < len(reading.splits) < len(photos):
        reading.split_sources.append(f"the folders {listing(list(layout.split_folders))}")
    has_classes = _has_classes(reading)
    joined = _joined_tables(files, tables, photos, reading, has_classes, options)
    if has_tables and not (has_classes or joined or options.spec):
        raise ValueError(
            f"{root} has photos but no labels: no column of {listing(tables)} names them by their "
            "file names or ids"
        )
    if not has_classes and joined:
        reading.folders = {}
    spare = set[str]().union(*(table.spare for table in joined))
    photos = [photo for photo in photos if photo not in spare]
    _read_tables(joined, reading, options)
    entries = _entries(root, files, photos, reading, options)
    if layout.repeated and reading.folders and not options.label:
        reading.notes.append(
            f"Every class holds the folders {listing(sorted(layout.repeated))}. If those are the "
            f"classes, say --label {BY_SUBFOLDERS}; if one holds no examples, --ignore it."
        )
    used = {entry.name for entry in entries} | {table.name for table in joined}
    if skipped := [name for name in files if name not in used]:
        reading.notes.append(
            f"Skipped {len(skipped):,} files that are not labelled photos: {listing(skipped)}."
        )
    said = [remark for table in joined for remark in table.table.remarks]
    said.append(f"Labels: {listing(reading.label_sources)}.")
    if reading.split_sources and len({entry.split for entry in entries}) > 1:
        said.append(f"Splits: {listing(reading.split_sources)}.")
    if reading.left_out:
        said.append(f"Columns that are not used: {listing(list(reading.left_out), 10)}.")
    ungrouped = [entry.name for entry in entries if entry.split == "train" and not entry.group]
    if reading.groups and ungrouped:
        raise ValueError(f"{root} has photos without a group: {listing(ungrouped)}; fill it in")
    data = read_photos(root.resolve().name, entries, options, reading.notes).saying(*said)
    return replace(data, label=options.label) if joined or _by_folders(options) else data


def _by_folders(options: Options) -> bool:
    return options.label_among([BY_FOLDERS, BY_SUBFOLDERS]) in (BY_FOLDERS, BY_SUBFOLDERS)


def _possible_tables(files: Mapping[str, str], photos: list[str]) -> list[str]:
    """Not a competition's example of an answer, nor a text that goes with one photo."""
    tables = [name for name in files if name.lower().endswith(LABEL_SUFFIXES)]
    stems = {Path(photo).stem for photo in photos} if tables else set()
    return [
        name
        for name in tables
        if not names.is_submission(name)
        and not (name.lower().endswith(".txt") and Path(name).stem in stems)
    ]


def _has_classes(reading: _Reading) -> bool:
    """Whether the folders tell the photos of any split apart."""
    classes = defaultdict(set)
    for photo, name in reading.folders.items():
        classes[reading.splits.get(photo)].add(name)
    return any(len(found) > 1 for found in classes.values())


def _joined_tables(
    files: Mapping[str, str],
    tables: list[str],
    photos: list[str],
    reading: _Reading,
    has_classes: bool,
    options: Options,
) -> list[Joined]:
    if not tables:
        return []
    joiner, joined = Joiner(files, photos, reading.splits.get, options), []
    for name in tables:
        try:
            joined.append(joiner.join(Path(files[name]), name))
        except ValueError as error:
            # Text that is no table may be anything, and other tables may be about other things.
            is_text = name.lower().endswith(".txt")
            needed = isinstance(error, UnclearError) or not (
                is_text or (has_classes and not options.label)
            )
            if needed and not _by_folders(options):
                raise
            if not is_text:
                reading.notes.append(f"Passed over a table: {error}.")
    found = [table for table in joined if table]
    for index in (table for table in found if table.numbers_the_photos):
        if by_number := [table.name for table in found if table.by_bare_numbers]:
            raise ValueError(
                f"the numbers in {by_number[0]} could be the photos' names, or those that "
                f"{index.name} gives them; write the file names there, or --ignore {index.name}"
            )
    return found


def _read_tables(tables: Sequence[Joined], reading: _Reading, options: Options) -> None:
    headings = [heading for joined in tables for heading in joined.table.header]
    options.check_ignored(headings)
    by_folders = _by_folders(options) and options.label not in headings
    chosen = None if by_folders else options.label_among(headings)
    reading.overruled = bool(chosen and tables)
    for option, name in (("--label", chosen), ("--group", options.group)):
        if name and tables:
            names.column_named(headings, name, option)
    named = [None if by_folders else label_tables.named_label(joined, options) for joined in tables]
    labels_are_named = any(column is not None for column in named)
    for joined, label in zip(tables, named, strict=True):
        header, used = joined.table.header, {joined.key}
        if (group := names.find_column(header, options.group)) is not None:
            reading.groups |= joined.by_photo(joined.columns[group], "groups")
            used.add(group)
        if splits := label_tables.split_column(joined, label):
            _add_splits(reading, splits.values, f"the column {header[splits.columns[0]]}")
            used.update(splits.columns)
        elif (part := names.part_named(Path(joined.name).stem)) and (
            len(tables) > 1 or part != "train"
        ):
            _add_splits(reading, dict.fromkeys(filter(None, joined.photos), part), joined.name)

        labels = None
        if label is not None:
            labels = label_tables.labels_in(joined, label)
        elif not (
            by_folders or (labels_are_named and joined.has_header) or _is_local(joined, reading)
        ):
            labels = label_tables.guessed_labels(joined, used, reading.folders)
        if labels and labels.values:
            _add_labels(reading, joined, labels)
            used.update(labels.columns)
        if joined.has_header:
            reading.left_out |= {
                name: None for i, name in enumerate(header) if name and i not in used
            }


def _is_local(joined: Joined, reading: _Reading) -> bool:
    """Whether it lies in a class's folder, and tells of that class's photos alone."""
    classes = {reading.folders.get(photo) for photo in joined.photos if photo}
    return len(classes) == 1 and classes.pop() in folder_of(joined.name)


def _add_splits(reading: _Reading, splits: Mapping[str, str], source: str) -> None:
    """A table may take some of the training folder's photos for another split."""
    for photo, split in splits.items():
        earlier = reading.splits.get(photo, split)
        if earlier != split and (earlier != "train" or photo in reading.listed):
            raise ValueError(
                f"{source} puts {photo} in {split}, but it is in {earlier} too; "
                "mend that, or leave a table or a column out with --ignore"
            )
        reading.splits[photo] = split
    reading.listed.update(splits)
    if source not in reading.split_sources:
        reading.split_sources.append(source)


def _add_labels(reading: _Reading, joined: Joined, labels: label_tables.PhotoValues) -> None:
    header, column = joined.table.header, labels.columns[0]
    if not reading.overruled and label_tables.translation(labels.values, reading.folders) is None:
        raise ValueError(
            f"the folders and {joined.table.path} label the photos differently; "
            f"choose with --label {header[column]} or --label {BY_FOLDERS}"
        )
    for photo, label in labels.values.items():
        if (earlier := reading.labels.setdefault(photo, label)) != label:
            raise ValueError(
                f"{joined.table.path} labels {photo} {quoted(label)}, and another table "
                f"{quoted(earlier)}; choose a column with --label, or --ignore a table"
            )
    what = f"the column {header[column]}" if len(labels.columns) == 1 else "a column for each class"
    key = header[joined.key] or "without a name"
    reading.label_sources.append(f"{what} of {joined.name} (joined by the column {key})")
    reading.orphans += joined.orphans


def _entries(
    root: Path, files: Mapping[str, str], photos: list[str], reading: _Reading, options: Options
) -> list[Entry]:
    """Photos outside every split are for training, unless there is a training split."""
    has_train = "train" in reading.splits.values()
    by_split = defaultdict(list)
    for photo in photos:
        default = None if has_train and photo not in reading.labels else "train"
        by_split[reading.splits.get(photo, default)].append(photo)
    labels = _settled_labels(by_split, reading)

    unlabelled, entries = [], []
    for split in PARTS:
        found = [photo for photo in by_split[split] if photo in labels]
        if by_split[split] and not found:
            reading.notes.append(f"Skipped the {split} split, which has no labels.")
        elif any(photo not in reading.folders for photo in found):  # then a table labels it
            unlabelled += [photo for photo in by_split[split] if photo not in labels]
        entries += [Entry(files[p], p, labels[p], split, reading.groups.get(p, "")) for p in found]
    kinds = {"rows without a photo": reading.orphans, "photos without a label": unlabelled}
    if problems := [f"{kind}: {listing(items, 20)}" for kind, items in kinds.items() if items]:
        if not options.skip_bad and (
            unlabelled or not reading.labels.keys() <= reading.folders.keys()
        ):
            raise ValueError(f"{root} has {'; and '.join(problems)}; mend that, or add --skip-bad")
        reading.notes += [f"Skipped {problem}." for problem in problems]
    return _with_training(root, entries, options)


def _settled_labels(by_split: Mapping[str | None, list[str]], reading: _Reading) -> dict[str, str]:
    """Where a table and the folders agree, the classes go by the folders' names."""
    if reading.overruled:
        tabled = [some for some in by_split.values() if not reading.labels.keys().isdisjoint(some)]
        overruled = set().union(*tabled)
        reading.folders = {p: name for p, name in reading.folders.items() if p not in overruled}
    if reading.folders:
        reading.label_sources.insert(0, "the names of the folders")
    folder_for = label_tables.translation(reading.labels, reading.folders)
    if folder_for is None:
        raise ValueError(
            f"the folders and the tables label the photos differently; choose a column with "
            f"--label, or say --label {BY_FOLDERS}"
        )
    return reading.folders | {
        p: folder_for.get(label, label) for p, label in reading.labels.items()
    }


def _with_training(root: Path, entries: list[Entry], options: Options) -> list[Entry]:
    classes = defaultdict(set)
    for entry in entries:
        classes[entry.split].add(entry.label)
    if not classes or ("train" not in classes and len(classes) > 1 and not options.spec):
        raise ValueError(
            f"{root} has photos but no labels{' to train on' if classes else ''}; put them in a "
            "folder for each class, or add a table with their names and labels"
        )
    if len(classes) == 1:
        return [entry._replace(split="train") for entry in entries]
    for split, found in classes.items():
        if not options.spec and (extra := sorted(found - classes["train"])):
            raise ValueError(
                f"{root}: {split} has classes that train lacks: {listing(extra, 20)}; "
                "rename or remove them, or add training photos"
            )
    return entries
